---A real PostgreSQL server, started on first use. It ends with the spec's sandbox.
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local M = { PASSWORD = "pg-secret" }

local CREATE = [[
chown postgres . && echo "$password" >password
$as "$bin/initdb" --no-sync --auth-local=trust --auth-host=password --pwfile=password \
  -U postgres -E UTF8 --locale=C.UTF-8 data
]]
local START = [[
$as "$bin/pg_ctl" --wait -D data -l log start \
  -o "-k $PWD -p $port -c listen_addresses=127.0.0.1 -c fsync=off -c shared_buffers=32MB"
]]

local bin, port, directory
local stores = 0

local function control(script, cwd)
  local as = "setpriv --reuid=postgres --regid=postgres --clear-groups"
  local env = { as = as, bin = bin, port = port, password = M.PASSWORD }
  process.check({ "sh", "-ec", script }, { cwd = cwd, env = env })
end

---@return integer port
function M.start()
  if not directory then
    needs.root()
    bin = process.check({ needs.program("pg_config"), "--bindir" }):match("[^\n]*")
    needs.program(bin .. "/initdb")
    port = process.free_port()
    local scratch = files.scratch()
    control(CREATE .. START, scratch)
    directory = scratch
  end
  return port
end

---Ends the server with no warning to its clients.
function M.crash()
  control('$as "$bin/pg_ctl" --wait -D data --mode=immediate stop', directory)
end

function M.recover()
  control(START, directory)
end

---Runs SQL as the superuser, and gives what psql prints.
function M.psql(sql)
  M.start()
  return process.check({
    bin .. "/psql",
    "-h",
    directory,
    "-p",
    port,
    "-U",
    "postgres",
    "-Atc",
    sql,
  })
end

---Gives the URL of a new, empty store.
function M.url()
  stores = stores + 1
  M.psql("CREATE SCHEMA store" .. stores)
  local url = "postgres://postgres:%s@127.0.0.1:%d/postgres?options=-csearch_path%%3Dstore%d"
  return url:format(M.PASSWORD, port, stores)
end

local POOLER = [[
[databases]
* = host=127.0.0.1 port=%d user=postgres password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
user = postgres
%s
]]

---Starts PgBouncer before a new, empty database. Gives the URL through it, and its process.
function M.pooler(settings)
  local program = needs.program("/usr/sbin/pgbouncer")
  stores = stores + 1
  M.psql("CREATE DATABASE pooled" .. stores)
  local listens = process.free_port()
  local text = POOLER:format(port, M.PASSWORD, listens, settings)
  local child = process.start({ program, "-q", files.write(files.scratch() .. "/ini", text) })
  process.wait_for_port(listens, child)
  return ("postgres://postgres@127.0.0.1:%d/pooled%d"):format(listens, stores), child
end

---Declares the same specs for both databases. `specs` gets a function that gives a new store's
---path or URL, and the database's name.
function M.on_both(describe, specs)
  describe("on SQLite", function()
    specs(function()
      return files.scratch() .. "/state/store.db"
    end, "SQLite")
  end)
  describe("on PostgreSQL", function()
    specs(M.url, "PostgreSQL")
  end)
end

return M
