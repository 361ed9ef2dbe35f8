"""The tags that control a Dagster run."""

#: If "true", every step is recomputed.
FORCE_TAG = "tractline/force"
#: Whatever was downloaded before this Unix time, or before now if it is "true", is downloaded again.
REFRESH_TAG = "tractline/refresh"
#: Its value is shared by the runs of one command.
COMMAND_TAG = "tractline/command"
