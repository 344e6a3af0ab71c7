"""The filters of TrafficPolicies: compression, error pages, gRPC-Web and header edits."""

from functools import lru_cache

from envoy.extensions.compression.brotli.compressor.v3.brotli_pb2 import Brotli
from envoy.extensions.compression.gzip.compressor.v3.gzip_pb2 import Gzip
from envoy.extensions.compression.zstd.compressor.v3.zstd_pb2 import Zstd
from envoy.extensions.filters.http.compressor.v3.compressor_pb2 import Compressor
from envoy.extensions.filters.http.grpc_web.v3.grpc_web_pb2 import GrpcWeb
from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from google.protobuf.message import Message

from ferrule.envoy import headers
from ferrule.envoy.filters.filter_chain import Filter, named
from ferrule.envoy.filters.newer_api import with_new_fields
from ferrule.envoy.filters.parts import lua_filter
from ferrule.envoy.resource import extension
from ferrule.model.traffic import Compression, Encoding, ErrorPage, Traffic

_LIBRARIES: dict[Encoding, Message] = {
    Encoding.ZSTD: Zstd(),
    Encoding.BROTLI: Brotli(),
    Encoding.GZIP: Gzip(window_bits={"value": 15}, memory_level={"value": 8}),  # zlib's defaults
}
_PARTIAL_CONTENT = 206  # its Content-Range counts the bytes that the backend sent


def _compressors(compression: Compression | None) -> list[Message]:
    if compression is None:
        return []
    responses = {
        "common_config": {"min_content_length": {"value": compression.min_length}},
        "uncompressible_response_codes": [_PARTIAL_CONTENT],
    }
    compressors = (
        Compressor(
            compressor_library=extension(encoding.value, _LIBRARIES[encoding]),
            response_direction_config=responses,
            # Browsers list gzip first, with no weights, although they accept better encodings too.
            # So our first choice wins a tie.
            choose_first=encoding is compression.encodings[0],
        )
        for encoding in compression.encodings
    )
    types = [{"exact": name, "ignore_case": True} for name in compression.content_types]
    # Envoy would drop a strong ETag, and clients could then never be answered with 304.
    newer = {"common_config": {"content_type_matcher": types}, "weaken_etag_on_compress": True}
    return [with_new_fields(config, response_direction_config=newer) for config in compressors]


def _error_pages(by_status: tuple[tuple[int, ErrorPage], ...]) -> list[Message]:
    numbers: dict[ErrorPage, int] = {}
    context = {}
    for status, page in by_status:
        number = numbers.setdefault(page, len(numbers))
        context[str(status)] = str(number)
        context |= {f"type {number}": page.content_type, f"body {number}": page.body}
    return [lua_filter("error_pages", **context)] if context else []


def _header_edits(traffic: Traffic) -> list[Message]:
    mutations = {
        "request_mutations": headers.mutations(traffic.request_headers),
        "response_mutations": headers.mutations(traffic.response_headers),
    }
    return [HeaderMutation(mutations=mutations)] if any(mutations.values()) else []


@lru_cache(maxsize=128)  # a Gateway's policy gives all its routes the same filters
def around_guards(traffic: Traffic | None) -> tuple[list[Filter], list[Filter]]:
    """The filters before a route's guards, and those after. A response meets them in reverse.

    Only those after the guards change a request, so a guard sees what the client sent.
    """
    if traffic is None:
        return [], []
    before = named("compression", _compressors(traffic.compression))
    before += named("error pages", _error_pages(traffic.error_pages))
    after = named("policy headers", _header_edits(traffic))
    after += named("gRPC-Web", [GrpcWeb()] if traffic.grpc_web else [])
    return before, after
