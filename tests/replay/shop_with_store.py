"""The shop as a module that lets `niadra replay` read pointers, the way docs/replay.md describes."""

import os

from niadra.content import ContentResolver

from tests.replay.shop import BUILD, good_agent, s3_client

__all__ = ["BUILD", "good_agent"]

s3 = s3_client(os.environ["SHOP_S3_URL"])


def read(pointer):
    bucket, _, key = pointer.removeprefix("s3://").partition("/")
    return s3.get_object(Bucket=bucket, Key=key)["Body"].read()


ContentResolver.registered = True
ContentResolver.read = staticmethod(read)
