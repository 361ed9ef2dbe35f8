"""The counties whose code, name or territory has changed."""

#: Counties that changed their code and name, and nothing else.
RENAMED_COUNTIES = {"02270": "02158", "46113": "46102"}
#: Bedford city joined Bedford County.
BEDFORD_CITY, BEDFORD_COUNTY = "51515", "51019"
#: The current code of each county that was renamed or merged, and whose tracts kept their codes. 12025 is Dade County.
CURRENT_COUNTIES = RENAMED_COUNTIES | {"12025": "12086", BEDFORD_CITY: BEDFORD_COUNTY}
#: The counties that were created or enlarged between 2000 and 2009, each with the counties that it took land from.
COUNTY_CHANGES_SINCE_2000 = {
    **dict.fromkeys(["02105", "02230"], ("02232",)),
    **dict.fromkeys(["02195", "02198", "02275"], ("02201", "02280")),
    "08014": ("08001", "08013", "08059", "08123"),
    "51005": ("51560",),
}
#: The counties that some vintage lacks or that changed territory.
CHANGED_COUNTIES = {
    "02261": "Valdez-Cordova Census Area",
    "09001": "Fairfield County",
    "09003": "Hartford County",
    "09005": "Litchfield County",
    "09007": "Middlesex County",
    "09009": "New Haven County",
    "09011": "New London County",
    "09013": "Tolland County",
    "09015": "Windham County",
    "02063": "Chugach Census Area",
    "02066": "Copper River Census Area",
    "09110": "Capitol Planning Region",
    "09120": "Greater Bridgeport Planning Region",
    "09130": "Lower Connecticut River Valley Planning Region",
    "09140": "Naugatuck Valley Planning Region",
    "09150": "Northeastern Connecticut Planning Region",
    "09160": "Northwest Hills Planning Region",
    "09170": "South Central Connecticut Planning Region",
    "09180": "Southeastern Connecticut Planning Region",
    "09190": "Western Connecticut Planning Region",
    "02270": "Wade Hampton Census Area",
    "02158": "Kusilvak Census Area",
    "46113": "Shannon County",
    "46102": "Oglala Lakota County",
    BEDFORD_CITY: "Bedford city",
    BEDFORD_COUNTY: "Bedford County",
}
