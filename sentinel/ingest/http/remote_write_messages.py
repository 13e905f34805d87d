"""The messages of remote write 1.0 and 2.0, and narrower views of them.

A Python object for each label would cost more than all the rest. So a request is parsed several times, each time as
a message that declares little. A repeated message that is declared single is merged, which joins its lists.
"""

from sentinel.ingest.formats.protobuf import message_classes

_MESSAGES = {
    "Sample": "1 double value, 2 int64 timestamp",
    "Span": "1 sint32 offset, 2 uint32 length",
    "Histogram": "1 uint64 count_int, 2 double count_float, 3 double sum, 4 sint32 schema, 5 double zero_threshold, "
    "6 uint64 zero_count_int, 7 double zero_count_float, 8 Span[] negative_spans, 9 sint64[] negative_deltas, "
    "10 double[] negative_counts, 11 Span[] positive_spans, 12 sint64[] positive_deltas, 13 double[] positive_counts, "
    "14 int32 reset_hint, 15 int64 timestamp, 16 double[] custom_values",
    # 1.0
    "Label": "1 bytes name, 2 bytes value",
    "Series": "1 Label[] labels, 2 Sample[] samples, 4 Histogram[] histograms",
    "Family": "1 int32 type, 2 bytes name, 5 bytes unit",
    "Request": "1 Series[] series, 3 Family[] families",
    # 2.0
    "Metadata": "1 int32 type, 4 uint32 unit",
    "Series2": "1 uint32[] references, 2 Sample[] samples, 3 Histogram[] histograms, 5 Metadata metadata",
    "Request2": "4 bytes[] symbols, 5 Series2[] series",
    # Views of 1.0
    "RawLabels": "1 bytes[] labels",
    "LabelsAlone": "1 RawLabels[] series",
    "RawSeries": "1 bytes[] series",
    "RawPoints": "2 bytes[] samples, 4 bytes[] histograms",
    "Merged": "1 RawPoints series, 3 Family[] families",
    "Points": "2 Sample[] samples, 4 Histogram[] histograms",
    "OneSample": "2 bytes! sample",
    "EachWithASample": "1 OneSample[] series",
    "PointsAlone": "1 Points[] series",
    # Views of 2.0
    "RawPoints2": "1 uint32[] references, 2 bytes[] samples, 3 bytes[] histograms",
    "Merged2": "5 RawPoints2 series",
    "RawReferences": "1 bytes[] packed",
    "MergedReferences": "5 RawReferences series",
    "OneOfEach": "1 bytes! references, 2 bytes! sample",
    "EachWithBoth": "4 bytes[] symbols, 5 OneOfEach[] series",
    # Of samples that are joined end to end
    "Columns": "1 double[] values, 2 int64[] timestamps",
}
MESSAGES = message_classes(_MESSAGES)
