-- A store as 0.1.0 wrote it, for the project of released_spec.lua and the passphrase "released".
-- It is what users have, so it never changes: a later release adds a file of its own.

CREATE TABLE moonherd_schemas (name TEXT PRIMARY KEY, version BIGINT NOT NULL);
INSERT INTO moonherd_schemas VALUES ('store',1);
INSERT INTO moonherd_schemas VALUES ('pool',1);
INSERT INTO moonherd_schemas VALUES ('stack',1);
CREATE TABLE moonherd_locks (name TEXT PRIMARY KEY, holder TEXT NOT NULL);
CREATE TABLE moonherd_key (salt BYTEA, proof TEXT NOT NULL);
INSERT INTO moonherd_key VALUES (X'7CBAB87B465F012CD7E6834719E24FBA','GUK8s4ypquv/8MFP/dGFIoWG5VZRRB+mEDUymyfhjh14CCCC');
CREATE TABLE pool_hosts (
  name TEXT PRIMARY KEY, connection TEXT NOT NULL, trouble TEXT, message TEXT);
INSERT INTO pool_hosts VALUES ('h1','{"config":{"transport":"local"},"host":"h1"}',NULL,NULL);
INSERT INTO pool_hosts VALUES ('h2','{"config":{"transport":"local"},"host":"h2"}',NULL,NULL);
INSERT INTO pool_hosts VALUES ('h3','{"host":"192.0.2.3","password":{"_sealed":"0YuFR+ovOavAPz5hEe1l+t4r0FU+Afn0Ta7tZS+fMhoTU64="},"port":22,"user":"root"}','quarantined','bad disk');
INSERT INTO pool_hosts VALUES ('h4','{"host":"192.0.2.3","port":22,"user":"root"}',NULL,NULL);
INSERT INTO pool_hosts VALUES ('h5','{"config":{"remote":{"api_key":"hunter3","db-pass":{"_sealed":"L62bU1AHoHZOQ3202rlxsWu2vS3p5eFVeotsBGamWzJDDyk="}},"transport":"remote"},"host":"h5"}',NULL,NULL);
CREATE INDEX pool_hosts_by_trouble ON pool_hosts (trouble, name);
CREATE TABLE pool_labels (
  host TEXT NOT NULL REFERENCES pool_hosts ON DELETE CASCADE,
  label TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (host, label));
INSERT INTO pool_labels VALUES ('h1','rack','a');
INSERT INTO pool_labels VALUES ('h2','host.num_cpus','8');
CREATE INDEX pool_labels_by_value ON pool_labels (label, value, host);
CREATE TABLE pool_allocations (
  owner TEXT NOT NULL, instance BIGINT NOT NULL, host TEXT NOT NULL REFERENCES pool_hosts,
  lease TEXT NOT NULL, state TEXT NOT NULL, terms TEXT NOT NULL, shareable BIGINT NOT NULL,
  taken TEXT NOT NULL, resources TEXT NOT NULL, holder TEXT NOT NULL, since BIGINT NOT NULL,
  expires BIGINT, PRIMARY KEY (owner, instance), UNIQUE (host, owner));
INSERT INTO pool_allocations VALUES ('ci',1,'h2','622c8b74494a27ea72e84aa5','started','shareable; host.num_cpus >= 3',1,'{"host.num_cpus":3}','{}','root@ctl1 (pid 22652)',1798878569441,NULL);
INSERT INTO pool_allocations VALUES ('stack shop::site@default web 09cea1c2',1,'h1','f6540401b0a67cb3c99d8d4c','started','exclusive; rack = a',0,'{}','{}','root@ctl1 (pid 22654)',1798878569568,NULL);
CREATE UNIQUE INDEX pool_exclusive ON pool_allocations (host) WHERE shareable = 0;
CREATE INDEX pool_expiring ON pool_allocations (expires) WHERE expires IS NOT NULL;
CREATE TABLE pool_checkpoint (number BIGINT NOT NULL);
INSERT INTO pool_checkpoint VALUES (1);
CREATE TABLE stack_settings (stack TEXT PRIMARY KEY, document TEXT NOT NULL);
INSERT INTO stack_settings VALUES ('shop::site@default','{"outputs":{"key":{"$secret":"sTHbLfFITzjjWzC9xDIZqWBNOLcHf0CkHb58kFYYCXPTOsRNKw=="},"names":["h1"],"said":"moon"},"parameters":{"db_password":"hunter6","key":{"$secret":"ov8qUuJEIG5AMKByKmROXYLUaITZvjbu7XxcvrXG7wxLjy7haw=="}}}');
CREATE TABLE stack_entries (
  stack TEXT NOT NULL, id BIGINT NOT NULL, document TEXT NOT NULL, PRIMARY KEY (stack, id));
INSERT INTO stack_entries VALUES ('shop::site@default',1,'{"after":{},"host":"h1","id":1,"index":1,"name":"web","owner":"stack shop::site@default web 09cea1c2","properties":{"check":false,"count":1,"filters":"rack = a"},"title":"hosts","type":"hosts"}');
INSERT INTO stack_entries VALUES ('shop::site@default',2,'{"address":"local://","after":{},"changed":1,"host":"a","id":2,"identity":"path:/tmp/released/out/found","name":"found","properties":{"content":"sha256:ae0bec9e9d33c56354bd612c8a6010840324fc5b9786ce0a18b696b304b09397","path":"/tmp/released/out/found"},"title":"file /tmp/released/out/found","type":"file"}');
INSERT INTO stack_entries VALUES ('shop::site@default',3,'{"after":{"web":"on"},"changed":1,"host":"h1","id":3,"identity":"path:/tmp/released/out/made","index":1,"made":true,"name":"directory","owner":"stack shop::site@default web 09cea1c2","properties":{"path":"/tmp/released/out/made"},"title":"directory /tmp/released/out/made","type":"directory"}');
INSERT INTO stack_entries VALUES ('shop::site@default',4,'{"after":{"web":"on"},"changed":1,"host":"h1","id":4,"identity":{"$bytes":"cGF0aDovdG1wL3JlbGVhc2VkL291dC9tYWRlL+k="},"index":1,"made":true,"name":"secret","owner":"stack shop::site@default web 09cea1c2","properties":{"content":{"$secret":"KNJHbpuslUonENzw28WWkRcFq2OgCg/oQriBS3tWwabT1TQVlRGd6XtO1apMhZ9oaTkz9M29ZgMI34O5MQDD/n9nmrcHs432nham6jed0WZ0JKdF15vRuM+ln0O2d3xyJNzGC4k="},"default_mode":"0600","path":{"$bytes":"L3RtcC9yZWxlYXNlZC9vdXQvbWFkZS/p"}},"title":{"$bytes":"ZmlsZSAvdG1wL3JlbGVhc2VkL291dC9tYWRlL+k="},"type":"file"}');
INSERT INTO stack_entries VALUES ('shop::site@default',5,'{"after":{"web":"on"},"changed":1,"host":"h1","id":5,"index":1,"made":true,"name":"said","outputs":{"output":"moon"},"owner":"stack shop::site@default web 09cea1c2","properties":{"command":"echo $WORD","env_vars":{"$private":"GcOT765SGV6pwqNOCzX57bMvdBiK8yJxDGRvHwXlBy/0XhWjUDeeY+/UZw=="},"on_destroy":"echo $WORD >/tmp/released/out/undone"},"title":"command echo $WORD","type":"command"}');
CREATE TABLE stack_updates (
  stack TEXT NOT NULL, id BIGINT NOT NULL, document TEXT NOT NULL, PRIMARY KEY (stack, id));
INSERT INTO stack_updates VALUES ('shop::site@default',1,'{"by":"root@ctl1 (pid 22654)","counts":{"create":5},"duration":0.1389253399993322,"number":1,"operation":"up","started":"2027-01-02T08:29:29Z","status":"succeeded"}');

-- The history, which on SQLite is a file of its own with the first three tables too.
INSERT INTO moonherd_schemas VALUES ('history',1);
CREATE TABLE history_runs (id TEXT PRIMARY KEY, started DOUBLE PRECISION NOT NULL,
  written BIGINT NOT NULL, status TEXT NOT NULL, summary TEXT NOT NULL, hosts TEXT NOT NULL);
INSERT INTO history_runs VALUES ('71f9c784a93b',1.79887856944734191889e+09,1798878569606,'success','{"command":"moonherd stack up site.lua ''key=...'' ''db_password=...'' --yes","counts":{"failure":0,"success":2,"unfinished":0},"directory":"/tmp/released/p","duration":0.15883469000073092,"id":"71f9c784a93b","machine":"ctl1","noop":false,"parameters":{"db_password":"Sensitive [value redacted]","key":"Sensitive [value redacted]"},"started":1798878569.447342,"status":"success","user":"root"}','[{"status":"success","target":"a"},{"status":"success","target":"h1"}]');
INSERT INTO history_runs VALUES ('48bbfc203b38',1.79887856961322689054e+09,1798878569631,'failure','{"command":"moonherd command run ''mkdir once'' -t a,b -c 1","counts":{"failure":1,"success":1,"unfinished":0},"directory":"/tmp/released/p","duration":0.017935030000444385,"id":"48bbfc203b38","machine":"ctl1","noop":false,"started":1798878569.613227,"status":"failure","user":"root"}','[{"status":"success","target":"a"},{"status":"failure","target":"b"}]');
CREATE INDEX history_by_age ON history_runs (written);
