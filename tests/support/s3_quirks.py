"""What Ceph and Cloudflare R2 refuse although Amazon takes it. Each function gives an `answer` for the proxy."""

from urllib.parse import parse_qs, unquote, urlsplit

from tests.support import files
from tests.support.proxy import s3_error

PRECONDITION_FAILED = s3_error(412, "PreconditionFailed")


def ceph():
    """Like DigitalOcean Spaces, it compares If-Match with an ETag that has no quotes."""
    return lambda request: PRECONDITION_FAILED if '"' in request.headers.get("If-Match", "") else None


def r2():
    """It wants quotes around an ETag, and parts of one size, of which only the last may be smaller."""
    sizes_by_upload = {}

    def answer(request):
        query = {name: values[0] for name, values in parse_qs(urlsplit(request.path).query).items()}
        if not request.headers.get("If-Match", '"').startswith('"'):
            return s3_error(400, "InvalidArgument", "Each ETag must be surrounded by double quotes.")
        if "partNumber" in query:
            sizes_by_upload.setdefault(query["uploadId"], {})[int(query["partNumber"])] = _size_of_part(request)
        if request.completes_an_upload:
            *others, last = (size for _, size in sorted(sizes_by_upload[query["uploadId"]].items()))
            if any(size != others[0] or size < last for size in others):
                return s3_error(400, "InvalidPart", "All non-trailing parts must have the same length.")
        return None

    return answer


def _size_of_part(request):
    if request.uploads_a_part:
        return request.body_bytes
    if span := request.headers.get("x-amz-copy-source-range"):
        first, last = map(int, span.removeprefix("bytes=").split("-"))
        return last + 1 - first
    bucket, _, key = unquote(request.headers["x-amz-copy-source"]).lstrip("/").partition("/")
    return files.s3_client().head_object(Bucket=bucket, Key=key)["ContentLength"]
