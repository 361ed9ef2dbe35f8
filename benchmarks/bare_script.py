"""What an analyst would write without Tractline: python bare_script.py TRACTS.parquet OUTCOME PREDICTOR..."""

import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pygeoda
import shapely
import spreg
from libpysal.weights import Queen
from mgwr.gwr import GWR
from mgwr.sel_bw import Sel_BW
from sklearn.cluster import KMeans

path, outcome, *predictors = sys.argv[1:]
tracts = gpd.read_parquet(path).to_crs("EPSG:5070")
values = tracts[[outcome, *predictors]].to_numpy(float)
values = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
y, x = np.log(tracts[[outcome]].to_numpy()), values[:, 1:]

weights = Queen.from_dataframe(tracts, use_index=False, silence_warnings=True)
weights.transform = "r"
models = {
    "ols": spreg.OLS(y, x, w=weights, spat_diag=True, moran=True),
    "lag": spreg.ML_Lag(y, x, w=weights, method="LU"),
    "error": spreg.ML_Error(y, x, w=weights, method="LU"),
}
points = tracts.centroid.get_coordinates().to_numpy()
local = GWR(points, y, x, Sel_BW(points, y, x).search()).fit()
types = KMeans(8, n_init=25, random_state=0).fit_predict(values)

# pygeoda's SKATER crashes on a disconnected graph, so use the Voronoi cells of the centroids, which are connected.
cells = shapely.voronoi_polygons(shapely.MultiPoint(points), ordered=True).geoms
graph = pygeoda.queen_weights(pygeoda.open(gpd.GeoDataFrame(geometry=list(cells))))
regions = pygeoda.skater(8, graph, values.T.tolist())["Clusters"]

pd.DataFrame({name: pd.Series(model.betas.ravel()) for name, model in models.items()}).to_csv("coefficients.csv")
by_tract = pd.DataFrame(local.params).add_prefix("gwr_").assign(type=types, region=regions)
by_tract.to_parquet("by_tract.parquet")
