-- A store as 0.1.0 (commit a96390e) wrote it, for the project of released_spec.lua and the passphrase
-- "released". released.pool.yaml and released.stack.json are that release's exports of it.
-- Users have such data, so these files never change: a later release adds files of its own.

CREATE TABLE moonherd_schemas (name TEXT PRIMARY KEY, version BIGINT NOT NULL);
INSERT INTO moonherd_schemas VALUES ('store',1);
INSERT INTO moonherd_schemas VALUES ('pool',1);
INSERT INTO moonherd_schemas VALUES ('stack',1);
CREATE TABLE moonherd_locks (name TEXT PRIMARY KEY, holder TEXT NOT NULL);
CREATE TABLE moonherd_key (salt BYTEA, proof TEXT NOT NULL);
INSERT INTO moonherd_key VALUES (X'47eaa90e418e7aa346ae24ba9f7f4fb3','1MEp98qVS0MvubKVO/88RywdV3Xs0E6vHk+ZumSufbWH81J0');
CREATE TABLE pool_hosts (
  name TEXT PRIMARY KEY, connection TEXT NOT NULL, trouble TEXT, message TEXT);
INSERT INTO pool_hosts VALUES ('h1','{"config":{"transport":"local"},"host":"h1"}',NULL,NULL);
INSERT INTO pool_hosts VALUES ('h2','{"config":{"transport":"local"},"host":"h2"}',NULL,NULL);
INSERT INTO pool_hosts VALUES ('h3','{"host":"192.0.2.3","password":{"_sealed":"14woLP5Sspv/6Xpk/vLLLwwxOCK4YDPTV1tJaKBEOqHmbcA="},"port":22,"user":"root"}','quarantined','bad disk');
INSERT INTO pool_hosts VALUES ('h4','{"host":"192.0.2.4","port":22,"user":"root"}',NULL,NULL);
INSERT INTO pool_hosts VALUES ('h5','{"config":{"remote":{"api_key":{"_sealed":"5g90WvnH3zAe8rKdGMKfkWYo+uM8b+Tnu2/oESjK6Zs45pw="},"db-pass":{"_sealed":"9pAZO/sm8kK/omXZvFXLAz8kP1okTPgsQdxKkaB2N1PeSUw="},"token":{"_sealed":"9qSo5B8VssCIL/CBDFulbz+iiD5UFp7KnybmJ7lCNgA=","is_number":true}},"transport":"remote"},"host":"h5"}',NULL,NULL);
CREATE TABLE pool_labels (
  host TEXT NOT NULL REFERENCES pool_hosts ON DELETE CASCADE,
  label TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (host, label));
INSERT INTO pool_labels VALUES ('h1','rack','a');
INSERT INTO pool_labels VALUES ('h2','host.num_cpus','8');
CREATE TABLE pool_allocations (
  owner TEXT NOT NULL, instance BIGINT NOT NULL, host TEXT NOT NULL REFERENCES pool_hosts,
  lease TEXT NOT NULL, state TEXT NOT NULL, terms TEXT NOT NULL, shareable BIGINT NOT NULL,
  taken TEXT NOT NULL, resources TEXT NOT NULL, holder TEXT NOT NULL, since BIGINT NOT NULL,
  expires BIGINT, PRIMARY KEY (owner, instance), UNIQUE (host, owner));
INSERT INTO pool_allocations VALUES ('ci',1,'h2','3c2343c2b76969017f1586e0','started','shareable; host.num_cpus >= 3',1,'{"host.num_cpus":3}','{}','root@ctl1 (pid 31368)',1798898597175,NULL);
INSERT INTO pool_allocations VALUES ('stack shop::site@default web 01f5e973',1,'h1','9c5f887238cfae0549da4ed0','started','exclusive; rack = a',0,'{}','{}','root@ctl1 (pid 31372)',1798898597406,NULL);
CREATE TABLE pool_checkpoint (number BIGINT NOT NULL);
INSERT INTO pool_checkpoint VALUES (1);
CREATE TABLE stack_settings (stack TEXT PRIMARY KEY, document TEXT NOT NULL);
INSERT INTO stack_settings VALUES ('shop::site@default','{"outputs":{"db":"hunter6","key":{"$secret":"kqgqD//a+BImsW0/6316/31gNx5T3cAc9H2WhfH+IHsW5X3iPA=="},"names":["h1"],"said":"moon"},"parameters":{"db_password":{"$private":"Rpa0AFrSUGN26rjunwj6DuqzHbEmozuSYLgZ75vVZ+4eJTFi/g=="},"key":{"$secret":"416O8aFOws+0M1xt/jWzkdBzUut5P7CS+doLGt4cva6VMCoQgQ=="}}}');
CREATE TABLE stack_entries (
  stack TEXT NOT NULL, id BIGINT NOT NULL, document TEXT NOT NULL, PRIMARY KEY (stack, id));
INSERT INTO stack_entries VALUES ('shop::site@default',1,'{"after":{},"host":"h1","id":1,"index":1,"name":"web","owner":"stack shop::site@default web 01f5e973","properties":{"check":false,"count":1,"filters":"rack = a"},"title":"hosts","type":"hosts"}');
INSERT INTO stack_entries VALUES ('shop::site@default',2,'{"address":"local://","after":{},"changed":1,"host":"a","id":2,"identity":"path:/tmp/released/out/found","name":"found","properties":{"content":"sha256:ae0bec9e9d33c56354bd612c8a6010840324fc5b9786ce0a18b696b304b09397","path":"/tmp/released/out/found"},"title":"file /tmp/released/out/found","type":"file"}');
INSERT INTO stack_entries VALUES ('shop::site@default',3,'{"after":{"web":"on"},"changed":1,"host":"h1","id":3,"identity":"path:/tmp/released/out/made","index":1,"made":true,"name":"directory","owner":"stack shop::site@default web 01f5e973","properties":{"path":"/tmp/released/out/made"},"title":"directory /tmp/released/out/made","type":"directory"}');
INSERT INTO stack_entries VALUES ('shop::site@default',4,'{"after":{"web":"on"},"changed":1,"host":"h1","id":4,"identity":{"$bytes":"cGF0aDovdG1wL3JlbGVhc2VkL291dC9tYWRlL+k="},"index":1,"made":true,"name":"secret","owner":"stack shop::site@default web 01f5e973","properties":{"content":{"$secret":"LV01n/Sn6eSnGoIANhJBIUTnGONHg6tjVhQkXTiP1nkTsqtvol6gAKcTEuSGmvilr/rp/pFVj5wiprLeaCiITkF3e/ab9DAplLgV/9VmjBSbHFjfuOhyb6v04hT/2oMDZzP59WY="},"default_mode":"0600","path":{"$bytes":"L3RtcC9yZWxlYXNlZC9vdXQvbWFkZS/p"}},"title":{"$bytes":"ZmlsZSAvdG1wL3JlbGVhc2VkL291dC9tYWRlL+k="},"type":"file"}');
INSERT INTO stack_entries VALUES ('shop::site@default',5,'{"after":{"web":"on"},"changed":1,"host":"h1","id":5,"identity":"path:/tmp/released/out/above/deep","index":1,"made":true,"name":"deep","owner":"stack shop::site@default web 01f5e973","properties":{"path":"/tmp/released/out/above/deep"},"title":"directory /tmp/released/out/above/deep","type":"directory"}');
INSERT INTO stack_entries VALUES ('shop::site@default',6,'{"after":{"web":"on"},"changed":1,"host":"h1","id":6,"index":1,"made":true,"name":"said","outputs":{"output":"moon"},"owner":"stack shop::site@default web 01f5e973","properties":{"command":"echo $WORD","env_vars":{"$private":"OA19iDNc/p1HqHeg7eXAAmBYvh29IApn4RA+zyBC6d0tTxEspIZqliME3Q=="},"on_destroy":"echo $WORD >/tmp/released/out/undone"},"title":"command echo $WORD","type":"command"}');
INSERT INTO stack_entries VALUES ('shop::site@default',7,'{"after":{},"host":"h1","id":7,"identity":"path:/tmp/released/out/above","implied":true,"index":1,"made":true,"name":"(parent)","owner":"stack shop::site@default web 01f5e973","properties":{"path":"/tmp/released/out/above"},"title":"directory /tmp/released/out/above","type":"directory"}');
CREATE TABLE stack_updates (
  stack TEXT NOT NULL, id BIGINT NOT NULL, document TEXT NOT NULL, PRIMARY KEY (stack, id));
INSERT INTO stack_updates VALUES ('shop::site@default',1,'{"by":"root@ctl1 (pid 31372)","counts":{"create":6},"duration":0.22175129399965954,"number":1,"operation":"up","started":"2027-01-02T14:03:17Z","status":"succeeded"}');
CREATE INDEX pool_hosts_by_trouble ON pool_hosts (trouble, name);
CREATE INDEX pool_labels_by_value ON pool_labels (label, value, host);
CREATE UNIQUE INDEX pool_exclusive ON pool_allocations (host) WHERE shareable = 0;
CREATE INDEX pool_expiring ON pool_allocations (expires) WHERE expires IS NOT NULL;

-- The history, which on SQLite is a file of its own with the first three tables too.
INSERT INTO moonherd_schemas VALUES ('history',1);
CREATE TABLE history_runs (id TEXT PRIMARY KEY, started DOUBLE PRECISION NOT NULL,
  written BIGINT NOT NULL, status TEXT NOT NULL, summary TEXT NOT NULL, hosts TEXT NOT NULL);
INSERT INTO history_runs VALUES ('ec5e16d82e36',1798898597.1906199455,1798898597446,'success','{"command":"moonherd stack up site.lua ''key=...'' ''db_password=...'' --yes","counts":{"failure":0,"success":2,"unfinished":0},"directory":"/tmp/released/p","duration":0.255177587000162,"id":"ec5e16d82e36","machine":"ctl1","noop":false,"parameters":{"db_password":"Sensitive [value redacted]","key":"Sensitive [value redacted]"},"started":1798898597.19062,"status":"success","user":"root"}','[{"status":"success","target":"a"},{"status":"success","target":"h1"}]');
INSERT INTO history_runs VALUES ('f0b55a7441b1',1798898597.4552249908,1798898597472,'failure','{"command":"moonherd command run ''mkdir once'' -t a,b -c 1","counts":{"failure":1,"success":1,"unfinished":0},"directory":"/tmp/released/p","duration":0.01645202200006679,"id":"f0b55a7441b1","machine":"ctl1","noop":false,"started":1798898597.455225,"status":"failure","user":"root"}','[{"status":"success","target":"a"},{"status":"failure","target":"b"}]');
CREATE INDEX history_by_age ON history_runs (written);
