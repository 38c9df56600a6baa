-- What is stored has keys that never change, and says which format it is in.
\set VERBOSITY terse
CALL helper.pinned_ev();
SELECT definition -> 'format' AS definition, definition #> '{shape,format}' AS shape
FROM druid.revision;
SELECT string_agg(DISTINCT key #>> '{}', ' ' ORDER BY key #>> '{}') AS keys
FROM druid.revision, jsonb_path_query(definition - 'settings',
    'strict $.** ? (@.type() == "object").keyvalue().key') key;

-- Release 0.1 wrote no number.
UPDATE druid.revision SET definition = definition - 'format' #- '{shape,format}';
SELECT count(*) AS drift FROM druid_drift('ev');

-- A later release's is refused, and a user's DDL still goes through.
UPDATE druid.revision SET definition = jsonb_set(definition, '{shape,format}', '2');
CALL refused($$SELECT druid_drift('ev')$$);
ALTER TABLE ev ADD later int;
CALL start_over();
