-- The views of this replaygate store as it is now. Run the script again to see newer runs.
-- Run it in the store's folder, or after: SET VARIABLE store = 'PATH';
SET VARIABLE replaygate_root = regexp_replace(rtrim(coalesce(getvariable('store'), '.'), '/'), '[[*?]', '[\0]', 'g');
SET VARIABLE replaygate_manifest = (SELECT max(parse_filename(file))
    FROM glob(getvariable('replaygate_root') || '/manifest/*.json'));
SET VARIABLE replaygate_segments = (SELECT segments FROM read_json(
    getvariable('replaygate_root') || '/manifest/' || coalesce(getvariable('replaygate_manifest'),
        error('No replaygate store here. First: SET VARIABLE store = ''PATH''')),
    columns = {segments: 'STRUCT(name VARCHAR, superseded JSON[])[]'}, maximum_object_size = 268435456));
CREATE OR REPLACE TEMP TABLE replaygate_superseded AS SELECT pair ->> 0 AS trace_id, (pair ->> 1)::BIGINT AS revision
    FROM unnest(getvariable('replaygate_segments')) segments(segment), unnest(segment.superseded) pairs(pair);
SET TimeZone = 'UTC';
CREATE OR REPLACE TEMP VIEW runs AS SELECT * EXCLUDE (revision) REPLACE (task AS task), make_timestamp(start_ns // 1000) AS start_time FROM (FROM (SELECT *, try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day
    FROM read_parquet([getvariable('replaygate_root') || '/runs/' || stem || '.parquet'
        FOR stem IN ['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]], hive_partitioning = false))
    ANTI JOIN replaygate_superseded USING (trace_id, revision));
CREATE OR REPLACE TEMP VIEW steps AS SELECT * EXCLUDE (revision), make_timestamp(start_ns // 1000) AS start_time FROM (FROM (SELECT *, try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day
    FROM read_parquet([getvariable('replaygate_root') || '/steps/' || stem || '.parquet'
        FOR stem IN ['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]], hive_partitioning = false))
    ANTI JOIN replaygate_superseded USING (trace_id, revision));
CREATE OR REPLACE TEMP VIEW tool_calls AS SELECT * EXCLUDE (revision) FROM (FROM (SELECT *, try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day
    FROM read_parquet([getvariable('replaygate_root') || '/tool_calls/' || stem || '.parquet'
        FOR stem IN ['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]], hive_partitioning = false))
    ANTI JOIN replaygate_superseded USING (trace_id, revision));
CREATE OR REPLACE TEMP VIEW retrievals AS SELECT * EXCLUDE (revision) FROM (FROM (SELECT *, try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day
    FROM read_parquet([getvariable('replaygate_root') || '/retrievals/' || stem || '.parquet'
        FOR stem IN ['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]], hive_partitioning = false))
    ANTI JOIN replaygate_superseded USING (trace_id, revision));
CREATE OR REPLACE TEMP VIEW messages AS SELECT trace_id, seq, role, array_to_string([part.content FOR part IN parts], chr(10)) AS content, parts, day FROM (FROM (SELECT *, try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day
    FROM read_parquet([getvariable('replaygate_root') || '/messages/' || stem || '.parquet'
        FOR stem IN ['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]], hive_partitioning = false))
    ANTI JOIN replaygate_superseded USING (trace_id, revision));
CREATE OR REPLACE TEMP VIEW spans AS SELECT trace_id, span_id, parent_span_id, name, kind, role, make_timestamp(start_ns // 1000) AS start_time, start_ns, end_ns,
    (end_ns - start_ns) / 1e6 AS latency_ms, is_error, status_message, attributes, resource, scope, events, links, day FROM (FROM (SELECT *, try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day
    FROM read_parquet([getvariable('replaygate_root') || '/spans/' || stem || '.parquet'
        FOR stem IN ['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]], hive_partitioning = false))
    ANTI JOIN replaygate_superseded USING (trace_id, revision)) WHERE NOT is_log;
CREATE OR REPLACE TEMP VIEW logs AS SELECT trace_id, parent_span_id AS span_id, name, make_timestamp(start_ns // 1000) AS start_time, attributes, resource, scope, day
    FROM (FROM (SELECT *, try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day
    FROM read_parquet([getvariable('replaygate_root') || '/spans/' || stem || '.parquet'
        FOR stem IN ['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]], hive_partitioning = false))
    ANTI JOIN replaygate_superseded USING (trace_id, revision)) WHERE is_log;
