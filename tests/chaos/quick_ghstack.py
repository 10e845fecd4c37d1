"""The real ghstack command line, forked from a process that has imported it: importing is most of a call's cost."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def ghstack(clone, *args):
    """Stands in for `Clone.ghstack`. The clone's own .ghstackrc points it at the stand-in."""
    parent = _parent(clone.repo.github.certificate.read_text())
    log = clone.path.parent / "ghstack.log"
    print(json.dumps([str(clone.path), clone.environment, args, str(log)]), file=parent.stdin, flush=True)
    if parent.stdout.readline().strip() != "0":
        raise RuntimeError(f"ghstack {' '.join(args)} failed:\n{log.read_text()}")
    return log.read_text()


@functools.cache
def _parent(certificate):
    """It ends with this process, as its input does. aiohttp reads the certificate when it is imported."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "certificate.pem").write_text(certificate)
        environment = {"HOME": home, "SSL_CERT_FILE": f"{home}/certificate.pem", "LC_ALL": "C.UTF-8"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        parent = subprocess.Popen([sys.executable, "-P", __file__], env=environment, **pipes)
        assert parent.stdout.readline() == "ready\n"
    return parent


def _serve():
    from ghstack.cli import main

    print("ready", flush=True)
    for line in sys.stdin:
        folder, environment, args, log = json.loads(line)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        for number, target in enumerate((os.open(os.devnull, os.O_RDONLY), output, output)):
            os.dup2(target, number)
        sys.argv = ["ghstack", *args]
        try:
            main()
        except SystemExit as end:
            sys.stdout.flush()
            os._exit(end.code or 0)


if __name__ == "__main__":
    _serve()
