from support.s3 import bucket, s3_backend  # noqa: F401
