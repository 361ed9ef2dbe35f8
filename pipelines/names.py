"""The names of the code location and its jobs."""

LOCATION = "tractline"
DEFINITIONS_MODULE = "tractline.pipelines.definitions"

STUDY_JOB = "study"
OVER_TIME_JOB = "over_time"
PUBLISH_JOB = "publish"
UPDATE_JOB = "update"
VERIFY_JOB = "verify"
USER_DEFINITIONS_MODULE = "tractline.pipelines.user_definitions"
#: The environment variable that holds the path given to `tractline ui --definitions`.
DEFINITIONS_FILE_SETTING = "TRACTLINE_DEFINITIONS"
