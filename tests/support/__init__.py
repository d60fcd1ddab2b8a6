"""What tests and benchmarks share. Importing it keeps every cloud client away from metadata servers."""

import os

os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    TF_CPP_MIN_LOG_LEVEL="3",
    TFDS_DISABLE_GCS="1",
    NO_PROXY="127.0.0.1,localhost",
    no_proxy="127.0.0.1,localhost",
)
# Until a test starts a server, these lead to a closed port on this machine, never to a real service.
os.environ.setdefault("STORAGE_EMULATOR_HOST", "http://127.0.0.1:9")
os.environ.setdefault("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
