"""Every command but the node must run on Windows, which lacks the Unix-only APIs."""

import ast

from support.source import ROOT

UNIX_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"}
UNIX_ATTRIBUTES = {
    "os": {"fork", "getuid", "killpg", "nice", "setsid", "statvfs", "sysconf", "uname", "wait4"},
    "signal": {"SIGALRM", "SIGHUP", "SIGKILL", "SIGPIPE", "SIGUSR1", "alarm", "pthread_sigmask"},
    "socket": {"AF_UNIX", "MSG_DONTWAIT", "SO_REUSEPORT"},
}


def find_unix_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from UNIX_MODULES & {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            yield from UNIX_MODULES & {node.module}
            yield from UNIX_ATTRIBUTES.get(node.module, set()) & {a.name for a in node.names}
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield from UNIX_ATTRIBUTES.get(node.value.id, set()) & {node.attr}


def test_only_the_node_uses_unix_apis():
    package = ROOT / "uav_detector"
    assert sorted(find_unix_names("import fcntl\nos.fork()")) == ["fcntl", "fork"]
    uses = {
        str(path.relative_to(package)): names
        for path in package.rglob("*.py")
        if path.parent != package / "ros" and (names := list(find_unix_names(path.read_bytes())))
    }
    assert uses == {}
