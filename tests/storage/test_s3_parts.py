"""Plans for joining on S3, at sizes that no test could store."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import UsageError
from beam_pipeline.storage import Span, s3_parts

MIB, GIB = 1 << 20, 1 << 30
SIZES = st.sampled_from([0, 8, 5 * MIB - 1, 5 * MIB, 10 * MIB - 8, 256 * MIB + 1, 6 * GIB]) | st.integers(0, 12 * MIB)


def checked_plan(sizes):
    """The plan for spans of these sizes, which must give their bytes within the limits of S3 and of R2."""
    spans = [Span(str(number), 3, size) for number, size in enumerate(sizes)]
    parts, joined = s3_parts.plan(spans, "s3://bucket/whole"), []
    for span in (span for part in parts for span in part.spans):
        if joined and (joined[-1].url, joined[-1].offset + joined[-1].size) == (span.url, span.offset):
            joined[-1] = Span(span.url, joined[-1].offset, joined[-1].size + span.size)
        else:
            joined.append(span)
    assert joined == [span for span in spans if span.size]
    assert len(parts) <= 10_000
    assert all(5 * MIB <= part.size == parts[0].size >= parts[-1].size for part in parts[:-1])
    for part in parts:
        assert len(part.spans) == 1 and 5 * MIB <= part.size <= 5 * GIB if part.is_copied else part.size > 0
    assert all(part.size <= max(5 * MIB, sum(sizes) // 10_000 + 1) for part in parts if not part.is_copied)
    return parts


@given(st.lists(SIZES, max_size=12))
def test_any_spans_give_parts_that_s3_takes(sizes):
    checked_plan(sizes)


@pytest.mark.parametrize(("tasks", "share"), [(98, 0.02), (2503, 0.26)], ids=["validation", "train"])
def test_of_imagenets_binary_only_the_parts_where_tasks_meet_pass_through_the_worker(tasks, share):
    parts = checked_plan([8, *[512 * 602_112] * tasks, 400_000])
    passing = [part.size for part in parts if not part.is_copied]
    assert len(passing) <= tasks + 2 and sum(passing) < share * tasks * 512 * 602_112


@pytest.mark.parametrize("size", [5 * GIB + 1, 30 * GIB, 5 << 40])
def test_a_large_object_is_copied_by_one_upload(size):
    *others, last = checked_plan([size])
    assert all(part.is_copied and part.size >= 256 * MIB for part in others) and (last.is_copied or last.size == 1)


def test_what_no_upload_can_hold_is_refused():
    with pytest.raises(UsageError, match="too much to join on S3"):
        checked_plan([60 << 40])
