"""A strict WinRM server for the cmd shell, written from MS-WSMV, with real PowerShell behind it.

usage: winrm.py PORT PWSH [CERTIFICATE KEY]

Logins go through GSSAPI. It prints each operation, and "REJECTED" with the cause for a request that
breaks the protocol. GET /reset drops all logins and shells; GET /fail makes each Receive a fault;
GET /spend uses up the quota of operations, which only deleting the present shells gives back.
"""
import base64, hashlib, http.server, os, re, signal, ssl, struct, subprocess, sys, threading, uuid
import xml.etree.ElementTree as ET
from xml.sax.saxutils import escape

import gssapi
import gssapi.raw as raw

PORT, PWSH, TLS = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
SHELL = "http://schemas.microsoft.com/wbem/wsman/1/windows/shell"
TRANSFER = "http://schemas.xmlsoap.org/ws/2004/09/transfer"
NS = {
    "s": "http://www.w3.org/2003/05/soap-envelope",
    "a": "http://schemas.xmlsoap.org/ws/2004/08/addressing",
    "w": "http://schemas.dmtf.org/wbem/wsman/1/wsman.xsd",
    "f": "http://schemas.microsoft.com/wbem/wsman/1/wsmanfault",
    "x": TRANSFER,
    "rsp": SHELL,
}
SOAP = "application/soap+xml;charset=UTF-8"
ENVELOPE_BYTES = 153600
POLL_SECONDS = 0.3  # Far less than any client asks for, so that timeouts are common.
SEALED = re.compile(
    rb"--Encrypted Boundary\r\n\tContent-Type: (\S+)\r\n"
    rb"\tOriginalContent: type=application/soap\+xml;charset=UTF-8;Length=(\d+)\r\n"
    rb"--Encrypted Boundary\r\n\tContent-Type: application/octet-stream\r\n"
    rb"(.{4})(.*)--Encrypted Boundary--\r\n", re.S)

shells, seen_ids, state = {}, set(), {"epoch": 0, "failing": False, "spent": set()}


def log(line):
    os.write(1, line.encode() + b"\n")


class Fault(Exception):
    pass


def require(condition, cause):
    if not condition:
        log("REJECTED " + cause)
        raise Fault(2150858817, cause)


class Command:
    def __init__(self, line):
        require(len(line) <= 8191 and "%" not in line, "a command line that cmd.exe would break")
        words = [a or b for a, b in re.findall(r'"([^"]*)"|(\S+)', line)]
        require(words[0] in ("powershell", "powershell.exe"), "an unknown program")
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [PWSH] + words[1:], stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        self.changed, self.pieces, self.open = threading.Condition(), [], 2
        for name in ("stdout", "stderr"):
            threading.Thread(target=self.read, args=(name,), daemon=True).start()

    def read(self, name):
        while piece := getattr(self.process, name).read1(32768):
            with self.changed:
                self.changed.wait_for(lambda: len(self.pieces) < 3)
                self.pieces.append((name, piece))
                self.changed.notify_all()
        self.process.wait()
        with self.changed:
            self.open -= 1
            self.changed.notify_all()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)


def create(header, body):
    options = {o.get("Name"): o.text for o in header.iterfind("w:OptionSet/w:Option", NS)}
    require(options.get("WINRS_CODEPAGE") == "65001", "a code page other than UTF-8")
    require(body.findtext("rsp:Shell/rsp:OutputStreams", "", NS) == "stdout stderr", "no streams")
    name = str(uuid.uuid4()).upper()
    shells[name] = {}
    return (f'<x:ResourceCreated><a:ReferenceParameters><w:SelectorSet><w:Selector Name="ShellId">'
            f"{name}</w:Selector></w:SelectorSet></a:ReferenceParameters></x:ResourceCreated>")


def delete(name, *_):
    for running in shells.pop(name).values():
        running.kill()
    return ""


def command(shell, body, header):
    skip = header.findtext("w:OptionSet/w:Option[@Name='WINRS_SKIP_CMD_SHELL']", "", NS)
    require(skip != "TRUE", "without cmd.exe, a program needs its full path")
    if state["spent"] & shells.keys():
        raise Fault(2150859174, "The maximum number of concurrent operations for this user has been exceeded.")
    line, name = body.find("rsp:CommandLine", NS), str(uuid.uuid4()).upper()
    shells[shell][name] = Command(" ".join(part.text for part in line))
    return f"<rsp:CommandResponse><rsp:CommandId>{name}</rsp:CommandId></rsp:CommandResponse>"


def command_of(shell, element):
    if element.get("CommandId") not in shells[shell]:
        raise Fault(2150858843, "The command was not found.")
    return shells[shell][element.get("CommandId")]


def send(shell, body, _):
    stream = body.find("rsp:Send/rsp:Stream", NS)
    stdin = command_of(shell, stream).process.stdin
    require(stream.get("Name") == "stdin" and not stdin.closed, "input after its end")
    try:
        stdin.write(base64.b64decode(stream.text or "", validate=True))
        stdin.close() if stream.get("End") == "true" else stdin.flush()
    except BrokenPipeError:
        raise Fault(232, "The pipe is being closed.")
    return "<rsp:SendResponse/>"


def receive(shell, body, _):
    wanted = body.find("rsp:Receive/rsp:DesiredStream", NS)
    running, name = command_of(shell, wanted), wanted.get("CommandId")
    if state["failing"]:
        raise Fault(1726, "The WSMan provider host process did not return a proper response.")
    with running.changed:
        if not running.changed.wait_for(lambda: running.pieces or not running.open, POLL_SECONDS):
            log("TimedOut")
            raise Fault(2150858793, "The operation could not complete in the time allowed.")
        pieces, running.pieces, done = running.pieces, [], not running.open
        running.changed.notify_all()
    streams = "".join(
        f'<rsp:Stream Name="{channel}" CommandId="{name}">{base64.b64encode(piece).decode()}</rsp:Stream>'
        for channel, piece in pieces)
    for channel in ("stdout", "stderr") if done else ():
        streams += f'<rsp:Stream Name="{channel}" CommandId="{name}" End="true"></rsp:Stream>'
    code = running.process.returncode
    # A POSIX exit code has eight bits. 255 stands for Windows's -1.
    ending = f"<rsp:ExitCode>{4294967295 if code == 255 else code}</rsp:ExitCode>" if done else ""
    return (f'<rsp:ReceiveResponse>{streams}<rsp:CommandState CommandId="{name}" State="{SHELL}/'
            f'CommandState/{"Done" if done else "Running"}">{ending}</rsp:CommandState></rsp:ReceiveResponse>')


def terminate(shell, body, _):
    element = body.find("rsp:Signal", NS)
    require(element.findtext("rsp:Code", "", NS) == SHELL + "/signal/terminate", "an odd signal")
    command_of(shell, element).kill()
    del shells[shell][element.get("CommandId")]
    return "<rsp:SignalResponse/>"


ON_SHELL = {TRANSFER + "/Delete": delete, SHELL + "/Command": command, SHELL + "/Send": send,
            SHELL + "/Receive": receive, SHELL + "/Signal": terminate}


def answer(message):
    header, body = ET.fromstring(message)
    field = lambda path: header.findtext(path, "", NS)
    action, message_id, status = field("a:Action"), field("a:MessageID"), 200
    log(action.rsplit("/", 1)[-1])
    try:
        require(len(message) <= ENVELOPE_BYTES, "too large an envelope")
        require(uuid.UUID(message_id.removeprefix("uuid:")) not in seen_ids, "a MessageID again")
        seen_ids.add(uuid.UUID(message_id.removeprefix("uuid:")))
        require(field("a:To").endswith("/wsman"), "no To")
        require(field("a:ReplyTo/a:Address") == NS["a"] + "/role/anonymous", "no ReplyTo")
        require(field("w:ResourceURI") == SHELL + "/cmd", "another resource")
        require(re.fullmatch(r"PT\d+S", field("w:OperationTimeout")), "no OperationTimeout")
        shell = field("w:SelectorSet/w:Selector[@Name='ShellId']")
        if action == TRANSFER + "/Create":
            content = create(header, body)
        elif shell in shells:
            content = ON_SHELL[action](shell, body, header)
        else:
            raise Fault(2150858843, "The shell was not found on the server.")
    except Fault as fault:
        code, text = fault.args[0], escape(fault.args[1])
        status, content = 500, (
            f'<s:Fault><s:Code><s:Value>s:Receiver</s:Value></s:Code><s:Reason><s:Text xml:lang="en-US">'
            f'{text}</s:Text></s:Reason><s:Detail><f:WSManFault Code="{code}" Machine="test">'
            f"<f:Message>{text}</f:Message></f:WSManFault></s:Detail></s:Fault>")
    spaces = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in NS.items())
    return status, (f"<s:Envelope {spaces}><s:Header><a:Action>{action}Response</a:Action><a:RelatesTo>"
                    f"{message_id}</a:RelatesTo></s:Header><s:Body>{content}</s:Body></s:Envelope>").encode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1
    context = epoch = scheme = None

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def deny(self):
        self.context = None
        offered = ["Negotiate", "Kerberos"] + (['Basic realm="WSMAN"'] if TLS else [])
        self.reply(401, headers=[("WWW-Authenticate", scheme) for scheme in offered])

    def log_in(self, token):
        if not self.context or self.context.complete:
            binding = None
            if TLS:
                der = ssl.PEM_cert_to_DER_cert(open(TLS[0]).read())
                data = b"tls-server-end-point:" + hashlib.sha256(der).digest()
                binding = raw.ChannelBindings(application_data=data)
            self.context = gssapi.SecurityContext(usage="accept", channel_bindings=binding)
        try:
            token = self.context.step(base64.b64decode(token))
            complete, self.epoch = self.context.complete, state["epoch"]
        except gssapi.exceptions.GSSError:
            return self.deny()
        challenge = [("WWW-Authenticate", f"{self.scheme} {base64.b64encode(token).decode()}")] if token else []
        return challenge if complete else self.reply(401, headers=challenge)

    def unseal(self, size, sealed):
        if self.scheme == "Negotiate":
            return self.context.unwrap(sealed).message
        kind = raw.IOVBufferType
        parts = raw.IOV((kind.header, False, sealed[:size]), sealed[size:], std_layout=False)
        raw.unwrap_iov(self.context, parts)
        return parts[1].value

    def seal(self, plain):
        if self.scheme == "Negotiate":
            return struct.pack("<I", 16) + self.context.wrap(plain, True).message
        kind = raw.IOVBufferType
        parts = raw.IOV(kind.header, plain, kind.padding, std_layout=False)
        raw.wrap_iov(self.context, parts, True)
        return struct.pack("<I", len(parts[0].value)) + b"".join(part.value or b"" for part in parts)

    def answer_sealed(self, body):
        protocol = "application/HTTP-%s-session-encrypted" % {"Negotiate": "SPNEGO"}.get(self.scheme, "Kerberos")
        kind = f'multipart/encrypted;protocol="{protocol}";boundary="Encrypted Boundary"'
        parts = SEALED.fullmatch(body)
        if not parts or self.headers["Content-Type"] != kind or parts[1].decode() != protocol:
            log("REJECTED unencrypted traffic")
            return self.reply(400)
        plain = self.unseal(struct.unpack("<I", parts[3])[0], parts[4])
        assert len(plain) == int(parts[2])
        status, plain = answer(plain)
        start = body[:parts.start(2)] + b"%d" % len(plain) + body[parts.end(2):parts.start(3)]
        self.reply(status, start + self.seal(plain) + body[parts.end(4):], [("Content-Type", kind)])

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        extra = []
        if scheme == "Basic":
            if not TLS:
                log("REJECTED a password in the clear")
            if not TLS or base64.b64decode(token) != b"admin:" + os.environb[b"PASSWORD"]:
                return self.deny()
        elif scheme:
            self.scheme = scheme
            if (extra := self.log_in(token)) is None:
                return
        elif not (self.context and self.context.complete and self.epoch == state["epoch"]):
            return self.deny()
        if not body:
            self.reply(200, headers=extra)
        elif TLS and self.headers["Content-Type"] == SOAP:
            self.reply(*answer(body), extra + [("Content-Type", SOAP)])
        else:
            self.answer_sealed(body)

    def do_GET(self):
        state["failing"] = self.path == "/fail"
        state["spent"] = set(shells) if self.path == "/spend" else set()
        if self.path == "/reset":
            state["epoch"] += 1
            for name in list(shells):
                delete(name)
        self.reply(200)


server = http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
if TLS:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*TLS)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
