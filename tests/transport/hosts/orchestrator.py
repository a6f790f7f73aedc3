"""A strict stand-in for Puppet Enterprise's orchestrator, whose agents all run on this machine.

usage: orchestrator.py PORT CERTIFICATE KEY MODULES

It prints each request as a line of JSON. A node's name can choose its fate: skipped, missing,
offline or rude. It gives two nodes to a page, and ends the plan job of a plan named "expiring".
"""
import base64, http.server, io, json, os, re, signal, ssl, subprocess, sys, tarfile, tempfile, threading

PORT, TLS, MODULES = int(sys.argv[1]), sys.argv[2:4], sys.argv[4]
TASK = {"task": str, "environment": str, "params": dict, "scope": dict, "noop": (bool, type(None))}
FATES = {
    "skipped": {"state": "skipped", "result": None},
    "offline": {"state": "errored", "result": None, "details": {"message": "not connected"}},
    "rude": {"state": "failed", "result": {"_error": "just text"}},
}
jobs, plans, one_at_a_time = {}, {}, threading.Lock()


class Refusal(Exception):
    pass


def expect(body, schema):
    if set(body) != set(schema) or not all(isinstance(body[key], schema[key]) for key in schema):
        raise Refusal(400, "validation-error", f"expected {sorted(schema)}")


class Job:
    def __init__(self, body):
        self.nodes, self.state, self.process = [], "running", None
        threading.Thread(target=self.work, args=(body,), daemon=True).start()

    def run(self, argv, stdin=b"", env={}):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | env, start_new_session=True)
        stdout, stderr = self.process.communicate(stdin)
        return {"stdout": stdout.decode(), "stderr": stderr.decode(), "exit_code": self.process.returncode}

    def perform(self, task, params):
        content = base64.b64decode(params.get("content", "") if task.startswith("bolt_shim") else "")
        if task == "bolt_shim::command":
            return self.run(["sh", "-c", params["command"]])
        if task == "bolt_shim::script":
            with tempfile.TemporaryDirectory() as directory:
                path = os.path.join(directory, params["name"])
                self.perform("bolt_shim::upload", params | {"path": path, "mode": 0o700, "directory": False})
                return self.run([path] + params["arguments"])
        if task == "bolt_shim::upload":
            if params["directory"]:
                os.mkdir(params["path"])
                tarfile.open(fileobj=io.BytesIO(content), mode="r:gz").extractall(params["path"])
            else:
                with open(params["path"], "wb") as file:
                    file.write(content)
            os.chmod(params["path"], params["mode"])
            return {}
        path = "%s/%s/tasks/%s.sh" % (MODULES, *task.split("::"))
        env = {"PT_" + name: value for name, value in params.items() if isinstance(value, str)}
        return json.loads(self.run([path], json.dumps(params).encode(), env)["stdout"] or "{}")

    def work(self, body):
        for name in body["scope"]["nodes"]:
            if name in FATES:
                self.nodes.append({"name": name} | FATES[name])
            elif name != "missing":
                try:
                    result = self.perform(body["task"], body["params"])
                except OSError as error:
                    result = {"_error": {"kind": "puppetlabs.tasks/task-error", "msg": str(error), "details": {}}}
                self.nodes.append({"name": name, "state": "failed" if "_error" in result else "finished", "result": result})
        self.state = "finished" if all(node["state"] == "finished" for node in self.nodes) else "failed"


def post(path, body):
    if path in ("command/task", "command/plan_task"):
        expect(body, TASK | ({"plan_job": str} if path == "command/plan_task" else {}))
        expect(body["scope"], {"nodes": list})
        if any(name.startswith("_") for name in body["params"]):
            raise Refusal(400, "validation-error", "a parameter starts with _")
        if body["environment"] != "production":
            raise Refusal(404, "unknown-environment", "Unknown environment " + body["environment"])
        if "plan_job" in body and not plans[body["plan_job"]]:
            raise Refusal(409, "plan-already-finished", "The plan has finished")
        name = str(len(jobs) + 1)
        jobs[name] = Job(body)
        return 202, {"job": {"name": name, "id": f"https://localhost:{PORT}/orchestrator/v1/jobs/{name}"}}
    if path == "command/plan_start":
        expect(body, {"plan_name": str, "params": dict})
        if body["plan_name"] == "unrecorded":
            raise Refusal(404, "not-found", "No such endpoint")
        name = f"{body['plan_name']}-{len(plans) + 1}"
        plans[name] = not (body["plan_name"] == "expiring" and all(plans.values()))
        return 202, {"name": name}
    if path == "command/plan_finish":
        expect(body, {"plan_job": str, "result": object, "status": str})
        return 202, {"name": body["plan_job"]}
    if path == "command/stop":
        expect(body, {"job": str, "force": bool})
        if (process := jobs[body["job"]].process) and process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        return 202, {"job": {"name": body["job"]}}
    assert path == "inventory"
    expect(body, {"nodes": list})
    return 200, {"items": [{"name": name, "connected": name != "offline"} for name in body["nodes"]]}


def get(path, _):
    name, nodes, offset = re.fullmatch(r"jobs/(\d+)(/nodes(?:\?offset=(\d+))?)?", path).groups()
    job, offset = jobs[name], int(offset or 0)
    if not nodes:
        return 200, {"name": name, "state": job.state}
    return 200, {"items": job.nodes[offset:offset + 2], "pagination": {"offset": offset, "total": len(job.nodes)}}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.removeprefix("/orchestrator/v1/")
        with one_at_a_time:
            print(json.dumps({"path": path, "body": body}), flush=True)
        try:
            if self.headers["X-Authentication"] != "the-token":
                raise Refusal(401, "unauthorized", "The token is not valid")
            with one_at_a_time:
                status, reply = (post if self.command == "POST" else get)(path, body)
        except Refusal as refusal:
            status, kind, msg = refusal.args
            reply = {"kind": "puppetlabs.orchestrator/" + kind, "msg": msg, "details": {}}
        reply = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = serve


server = http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(*TLS)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
