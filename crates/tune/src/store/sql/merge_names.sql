-- Everything of the attached store that measurements and winners refer to, and its programs.

INSERT OR IGNORE INTO main.devices (kind, model, threads) SELECT kind, model, threads FROM other.devices;

INSERT OR IGNORE INTO main.problems (device, problem)
SELECT devices.id, problem FROM other.named_problems JOIN main.devices USING (kind, model, threads);

INSERT INTO main.binaries AS our SELECT key, code FROM other.binaries WHERE TRUE
ON CONFLICT DO UPDATE SET code = excluded.code WHERE excluded.code > our.code;

-- Where two stores disagree about a program, the greater text stays: arbitrary, but the same in any order.
INSERT INTO main.programs AS our SELECT name, problem FROM other.programs WHERE TRUE
ON CONFLICT DO UPDATE SET problem = excluded.problem WHERE excluded.problem > coalesce(our.problem, '');

INSERT OR IGNORE INTO main.program_tags SELECT program, tag FROM other.program_tags;

INSERT INTO main.program_functions AS our
SELECT program, name, extractor, features FROM other.program_functions WHERE TRUE
ON CONFLICT DO UPDATE SET features = excluded.features WHERE excluded.features > our.features;
