-- Format 1 stored only an attempt's public status. Append one event for each
-- attempt that stores that status in the field from which it derives. The event
-- takes the time of the attempt's last update, which retention depends on.
WITH last_decision AS (
    SELECT attempt, at, state, data ->> 'code' AS code, max(seq) FROM events WHERE kind = 'landing.decided' GROUP BY attempt
), last_status AS (
    SELECT attempt, at, max(seq) FROM events WHERE kind = 'attempt.status' GROUP BY attempt
), migrated AS (
    SELECT
        attempts.id, updated, view ->> 'status' AS status, coalesce(view ->> 'reason', '') AS reason,
        (SELECT max(seq) FROM events) + row_number() OVER (ORDER BY attempts.seq) AS seq,
        -- A decision caused the status if one transaction wrote both, or if the
        -- attempt's head is the failure that follows the decided proposal.
        iif(
            last_decision.at = last_status.at OR head.kind = 'failed' AND head.manifest ->> '$.parents[0].state' = last_decision.state,
            coalesce(last_decision.code, ''), ''
        ) AS code
    FROM attempts
    LEFT JOIN last_decision ON last_decision.attempt = attempts.id
    LEFT JOIN last_status ON last_status.attempt = attempts.id
    LEFT JOIN heads ON heads.name = 'attempt/' || attempts.id
    LEFT JOIN states AS head ON head.id = heads.state
)
INSERT INTO events (seq, at, kind, attempt, state, patches, data)
SELECT seq, updated, 'attempt.migrated', id, '', id, json_object(
    CASE
        WHEN status IN ('working', 'waiting') THEN 'activity'
        WHEN status IN ('unchanged', 'failed', 'cancelled', 'lost') THEN 'termination'
        ELSE 'landing'
    END,
    json_object(
        'value', CASE status WHEN 'working' THEN 'running' WHEN 'waiting' THEN 'idle' WHEN 'unchanged' THEN 'exited' ELSE status END,
        'reason', reason, 'code', code, 'seq', seq
    )
) FROM migrated;

-- A row of the view is its events' data, merged in order.
UPDATE attempts SET view = json_patch(view, events.data)
FROM events WHERE events.kind = 'attempt.migrated' AND events.attempt = attempts.id;
