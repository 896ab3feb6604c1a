"""dbt's Python with dbt already started, since starting it costs more than building a small project does.

`serve SOCKET` runs under dbt's Python. It builds the project in its folder, and then forks for each request.
`SOCKET -c CODE ...` stands for `python -c CODE ...`: it hands its open files, folder and environment to such a fork, and
exits as the fork does.
"""

import json
import os
import signal
import socket
import sys


def keep_threads_out_of_the_server():
    """dbt's static parser starts threads, for which a fork would wait in vain. So the server runs it elsewhere."""
    import multiprocessing

    import dbt_extractor

    extract, server = dbt_extractor.py_extract_from_source, os.getpid()

    def elsewhere(text):
        if os.getpid() != server:
            return extract(text)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(extract, [text])

    dbt_extractor.py_extract_from_source = elsewhere


def warm_up():
    """dbt compiles its macros and its serializers when it first needs them."""
    import dbt.adapters.postgres  # noqa: F401
    from dbt.adapters.duckdb import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner

    for command in ("deps", "build", "parse"):
        dbtRunner().invoke([command, "--no-static-parser"])
    DuckDBConnectionManager.close_all_connections()


def serve(address):
    import gc

    # A request brings its files under low numbers, so none of dbt's own may get one.
    while os.open(os.devnull, os.O_RDONLY) < 200:
        pass
    gc.disable()
    keep_threads_out_of_the_server()
    warm_up()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("listening", flush=True)
        while True:
            with listener.accept()[0] as channel:
                if os.fork() == 0:
                    listener.close()
                    run_request(channel)


def run_request(channel):
    import fcntl
    import traceback

    def out_of_the_way(descriptor):
        moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 500)
        os.close(descriptor)
        return moved

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    received = list(map(out_of_the_way, socket.recv_fds(channel, 1, 16)[1]))
    channel = socket.socket(fileno=out_of_the_way(channel.detach()))
    request = json.loads(channel.makefile().readline())
    for descriptor, number in zip(received, request["descriptors"], strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["env"])
    channel.sendall(f"{os.getpid()}\n".encode())
    _, source, *sys.argv[1:] = request["arguments"]
    code = 0
    try:
        exec(source, {"__name__": "__main__"})
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    channel.sendall(f"{code}\n".encode())
    os._exit(0)


def ask(address, arguments):
    descriptors = [number for number in map(int, os.listdir("/dev/fd")) if os.path.exists(f"/dev/fd/{number}")]
    request = {"descriptors": descriptors, "folder": os.getcwd(), "env": dict(os.environ), "arguments": arguments}
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(address)
        socket.send_fds(channel, [b"."], descriptors)
        channel.sendall(json.dumps(request).encode() + b"\n")
        answers = channel.makefile()
        fork = int(answers.readline())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: os.kill(fork, number))
        # The fork has let go of its files, such as a DuckDB database, only when the channel ends.
        sys.exit(int(answers.read() or 1))


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(sys.argv[2])
    else:
        ask(sys.argv[1], sys.argv[2:])
