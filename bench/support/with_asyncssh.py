"""The workloads for asyncssh: `run STEPS COMMAND [INPUT]` and `upload SOURCE DIRECTORY`."""

import asyncio
import os
import sys
from pathlib import Path

import asyncssh


async def run(connections, steps, command, stdin=None):
    for _ in range(int(steps)):
        await asyncio.gather(*(c.run(command, input=stdin, check=True) for c in connections))


async def upload(connections, source, directory):
    # A recursive put waits for each file in turn, so this asks for many at once.
    paths = [Path(source), *Path(source).rglob("*")]
    room = asyncio.Semaphore(256)

    async def put(sftp, path):
        async with room:
            await sftp.put(path, f"{directory}/{path}")

    async with connections[0].start_sftp_client() as sftp:
        for path in filter(Path.is_dir, paths):
            await sftp.mkdir(f"{directory}/{path}")
        await asyncio.gather(*(put(sftp, path) for path in filter(Path.is_file, paths)))


async def main(work, *arguments):
    # Shared, so that the key and known_hosts are read once.
    options = asyncssh.SSHClientConnectionOptions(
        username="ops",
        client_keys=[os.environ["KEY"]],
        known_hosts=asyncssh.read_known_hosts(str(Path.home() / ".ssh/known_hosts")),
        encryption_algs=["aes128-gcm@openssh.com"],
        compression_algs=None,
        agent_path=None,
        gss_host=None,
        config=None,
    )
    port, hosts = int(os.environ["PORT"]), os.environ["HOSTS"].split()
    connections = await asyncio.gather(
        *(asyncssh.connect(host, port, config=None, options=options) for host in hosts)
    )
    await {"run": run, "upload": upload}[work](connections, *arguments)
    for connection in connections:
        connection.close()


asyncio.run(main(*sys.argv[1:]))
