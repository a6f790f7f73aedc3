"""usage: faulty_server.py PORT FILE

An SSH server that lets anyone in and answers a command with "in", but for one fault. FILE names the
fault, and is read for each connection. It listens on loopback only.
"""
import hashlib
import hmac
import os
import socketserver
import struct
import sys

from cryptography.hazmat.primitives.asymmetric import ed25519, x25519
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.poly1305 import Poly1305
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

GREETING = b"SSH-2.0-faulty"
SERVICE_REQUEST, SERVICE_ACCEPT, EXT_INFO = 5, 6, 7
KEXINIT, NEWKEYS, KEX_REPLY, GEX_GROUP, GEX_REPLY = 20, 21, 31, 31, 33
USERAUTH_REQUEST, USERAUTH_SUCCESS = 50, 52
OPEN, OPENED, OPEN_FAILURE, WINDOW_ADJUST, DATA, EOF, CLOSE, REQUEST, SUCCESS = (
    90, 91, 92, 93, 94, 96, 97, 98, 99)


def u32(number):
    return struct.pack(">I", number)


def string(data):
    return u32(len(data)) + data


def mpint(number):
    return string(number.to_bytes(number.bit_length() // 8 + 1, "big"))


def raw(key):
    return key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)


class Plain:
    """Each cipher seals a length and a body, which need not agree, and reads a body."""
    block, length_in_block = 8, 4

    def seal(self, sequence, length, body):
        return u32(length) + body

    def read(self, sequence, take):
        return take(int.from_bytes(take(4), "big"))


class Gcm:
    name, block, length_in_block = b"aes128-gcm@openssh.com", 16, 0

    def __init__(self, iv, key, mac_key):
        self.nonce = int.from_bytes(iv[:12], "big")
        self.cipher = AESGCM(key[:16])

    def next_nonce(self):
        self.nonce += 1
        return (self.nonce - 1).to_bytes(12, "big")

    def seal(self, sequence, length, body):
        return u32(length) + self.cipher.encrypt(self.next_nonce(), body, u32(length))

    def read(self, sequence, take):
        head = take(4)
        return self.cipher.decrypt(self.next_nonce(), take(int.from_bytes(head, "big") + 16), head)


class Etm:
    name, block, length_in_block = b"aes128-ctr", 16, 0

    def __init__(self, iv, key, mac_key):
        self.crypt = Cipher(algorithms.AES(key[:16]), modes.CTR(iv[:16])).encryptor().update
        self.mac_key = mac_key[:32]

    def seal(self, sequence, length, body):
        packet = u32(length) + self.crypt(body)
        return packet + hmac.digest(self.mac_key, u32(sequence) + packet, "sha256")

    def read(self, sequence, take):
        return self.crypt(take(int.from_bytes(take(4), "big") + 32)[:-32])


class Chacha:
    name, block, length_in_block = b"chacha20-poly1305@openssh.com", 8, 0

    def __init__(self, iv, key, mac_key):
        self.body_key, self.length_key = key[:32], key[32:]

    @staticmethod
    def crypt(key, counter, sequence, data):
        nonce = struct.pack("<Q", counter) + struct.pack(">Q", sequence)
        return Cipher(algorithms.ChaCha20(key, nonce), None).encryptor().update(data)

    def seal(self, sequence, length, body):
        packet = self.crypt(self.length_key, 0, sequence, u32(length))
        packet += self.crypt(self.body_key, 1, sequence, body)
        tag_key = self.crypt(self.body_key, 0, sequence, bytes(32))
        return packet + Poly1305.generate_tag(tag_key, packet)

    def read(self, sequence, take):
        length = int.from_bytes(self.crypt(self.length_key, 0, sequence, take(4)), "big")
        return self.crypt(self.body_key, 1, sequence, take(length + 16)[:-16])


CIPHERS = {"gcm": Gcm, "etm": Etm, "chacha": Chacha}

# The length that a packet claims, and its body.
PACKETS = {
    "short-packet": (1, b"\0"),
    "huge-length": (0xFFFFFFF0, bytes(64)),
    "long-padding": (16, b"\xff" + bytes(15)),
    "empty-payload": (16, b"\x0f" + bytes(15)),
}

# What follows the channel's number in a message that is sent while the command runs.
CHANNEL_MESSAGES = {
    "short-exit-signal": (REQUEST, string(b"exit-signal") + b"\0" + u32(4000) + b"KI"),
    "short-exit-status": (REQUEST, string(b"exit-status") + b"\0\0"),
    "short-request": (REQUEST, u32(0xFFFFFFF0) + b"exit"),
    "short-data": (DATA, u32(100) + b"in"),
    "window-overflow": (WINDOW_ADJUST, u32(0xFFFFFFFF)),
}

# A modulus, a generator and the host's public value. A client does not test for a prime.
MODULUS = (1 << 2048) - 1
GROUPS = {
    "small-group": ((1 << 512) - 1, 2, 0xFF),
    "large-group": ((1 << 12000) - 1, 2, 0xFF),
    "generator-one": (MODULUS, 1, 0xFF),
    "value-one": (MODULUS, 2, 1),
    "value-last": (MODULUS, 2, MODULUS - 1),
    "value-sparse": (MODULUS, 2, 1 << 100),
}


class Connection(socketserver.StreamRequestHandler):
    def take(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def receive(self):
        body = self.incoming.read(self.received, self.take)
        self.received += 1
        return body[1:-body[0]]

    def expect(self, kind):
        while (message := self.receive())[0] != kind:
            pass
        return message

    def send_packet(self, length, body):
        self.wfile.write(self.outgoing.seal(self.sent, length, body))
        self.sent += 1

    def send(self, kind, fields=b""):
        size = self.outgoing.length_in_block + 2 + len(fields)
        padding = 4 + -(size + 4) % self.outgoing.block
        body = bytes([padding, kind]) + fields + bytes(padding)
        self.send_packet(len(body), body)

    def offer(self, up, down):
        kex = b"curve25519-sha256"
        if self.fault in GROUPS:
            kex = b"diffie-hellman-group-exchange-sha256"
        elif self.fault == "extension-as-kex":
            kex = b"ext-info-c"
        mac = b"hmac-sha2-256-etm@openssh.com"
        lists = [kex, b"ssh-ed25519", up.name, down.name, mac, mac, b"none", b"none", b"", b""]
        fields = os.urandom(16) + b"".join(map(string, lists)) + bytes(5)
        self.send(KEXINIT, fields)
        return bytes([KEXINIT]) + fields

    def offer_group(self, host_key):
        modulus, generator, value = GROUPS[self.fault]
        self.receive()
        self.send(GEX_GROUP, mpint(modulus) + mpint(generator))
        self.receive()
        self.send(GEX_REPLY, host_key + mpint(value) + string(b"unsigned"))

    def exchange_keys(self, up, down):
        self.wfile.write(GREETING + b"\r\n")
        greeting = self.rfile.readline().rstrip()
        ours = self.offer(up, down)
        theirs = self.expect(KEXINIT)
        signer = ed25519.Ed25519PrivateKey.generate()
        host_key = string(string(b"ssh-ed25519") + string(raw(signer)))
        if self.fault in GROUPS:
            self.offer_group(host_key)
        peer = self.receive()[5:]
        private = x25519.X25519PrivateKey.generate()
        shared = private.exchange(x25519.X25519PublicKey.from_public_bytes(peer))
        secret = mpint(int.from_bytes(shared, "big"))
        said = b"".join(map(string, [greeting, GREETING, theirs, ours]))
        digest = hashlib.sha256(said + host_key + string(peer) + string(raw(private)) + secret).digest()
        signature = string(b"ssh-ed25519") + string(signer.sign(digest))
        self.send(KEX_REPLY, host_key + string(raw(private)) + string(signature))
        self.send(NEWKEYS)
        self.expect(NEWKEYS)

        def derive(letter):
            first = hashlib.sha256(secret + digest + bytes([letter]) + digest).digest()
            return first + hashlib.sha256(secret + digest + first).digest()

        self.incoming = up(*map(derive, b"ACE"))
        self.outgoing = down(*map(derive, b"BDF"))

    def log_in(self):
        if self.fault == "short-extensions":
            self.send(EXT_INFO, u32(0xFFFFFFFF))
        if self.fault == "repeated-signatures":
            names = b",".join([b"rsa-sha2-256"] * 2000)
            self.send(EXT_INFO, u32(1) + string(b"server-sig-algs") + string(names))
        self.expect(SERVICE_REQUEST)
        self.send(SERVICE_ACCEPT, u32(12) + (b"" if self.fault == "short-service" else b"ssh-userauth"))
        self.expect(USERAUTH_REQUEST)
        self.send(USERAUTH_SUCCESS)

    def run_command(self):
        channel = self.expect(OPEN)[12:16]
        if self.fault == "short-refusal":
            return self.send(OPEN_FAILURE, channel)
        self.send(OPENED, channel + u32(0) + u32(1 << 20) + u32(32768))
        while b"exec" not in self.expect(REQUEST):
            pass
        self.send(SUCCESS, channel)
        if self.fault in PACKETS:
            self.send_packet(*PACKETS[self.fault])
        elif self.fault in CHANNEL_MESSAGES:
            kind, fields = CHANNEL_MESSAGES[self.fault]
            self.send(kind, channel + fields)
        elif self.fault == "other-cipher":
            self.offer(Gcm, Gcm)
        self.send(DATA, channel + string(b"in\n"))
        self.send(REQUEST, channel + string(b"exit-status") + b"\0" + u32(0))
        self.send(EOF, channel)
        self.send(CLOSE, channel)

    def handle(self):
        with open(sys.argv[2]) as file:
            self.fault, up, down = file.read().split()
        self.incoming = self.outgoing = Plain()
        self.received = self.sent = 0
        try:
            self.exchange_keys(CIPHERS[up], CIPHERS[down])
            self.log_in()
            self.run_command()
            self.rfile.read()  # The client must end the connection, and for its own reason.
        except (EOFError, ConnectionError):
            pass


socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Connection).serve_forever()
