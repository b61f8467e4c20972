"""The hook that agents run: `python -I -S hook.py STATE_FOLDER AGENT EVENT [OPTION...]`.

A dumb, safe pipe. It spools the events that must last, asks the daemon for context within a
deadline, and exits 0 whatever happens. It runs on every tool call, so it builds no objects from
the payload and imports only modules written in C: `json` or `socket` would each double its cost,
and even `os`, in place of `posix`, would add a sixth.

    spool=TEXT    keep the event on disk, if its payload holds TEXT (which may be empty)
    unused=KEY    but without the output under this key, unless the command may hide a failure
    answer        print the daemon's answer
    wait          and wait for it, if the daemon is starting or still loading lessons
    notice=KEY    if there is no daemon, tell the person under this key, once a session
    start         a session begins, which ends a `retrod stop`
    env=A,B       pass on these variables too
    folder=NAME   the variable that holds the session's folder, if that is not the current one
"""

import _io
import _signal  # type: ignore[import-not-found]
import _socket
import posix
import select
import sys
import time

LARGEST_PAYLOAD = 32 << 20
FIRST_BYTE_SECONDS = 0.2
INPUT_SECONDS = 2.0
LATE_INPUT_SECONDS = 30.0
ANSWER_SECONDS = 0.25
WAIT_SECONDS = 20.0
START_AGAIN_AFTER_SECONDS = 15
FORWARDED = (b"GIT_AUTHOR_EMAIL", b"WORKFLOW_SKILLS_SHARED_DIR")

# Only the two ends of a command's output are ever used.
KEPT_AT_EACH_END = 8000
LARGEST_SPOOLED = 64 << 10
MOST_PIECES = 20_000
# Tool calls give way first: a session's commits and transcript are found from its other events.
MOST_SPOOLED_CALLS, MOST_SPOOLED = 2000, 5000

WORKING = b" "
"""The daemon's first byte, which tells one that is at work from one that is frozen."""
UNATTENDED = "RETROD_UNATTENDED"
NOT_RUNNING = b"retrod is not running, so lessons and guards are off. Run: retrod doctor"


def main(state: str, agent: str, event: str, *arguments: str) -> None:
    _signal.signal(_signal.SIGALRM, lambda *_: posix._exit(0))
    options = {name: text.encode() for name, _, text in (a.partition("=") for a in arguments)}
    payload = read_input(may_last="spool" in options)
    if b"RETROD_CHILD" in posix.environ or exists(f"{state}/uninstalled"):
        return

    event_id = new_event_id()
    names = (*FORWARDED, *options.get("env", b"").split(b","))
    fields = [f"hook\0id={event_id}\0agent={agent}\0event={event}".encode()]
    fields += [name + b"=" + posix.environ[name] for name in names if name in posix.environ]
    folder = posix.environ.get(options["folder"], b"") if "folder" in options else posix.getcwdb()
    # Relative names keep the socket's address within the kernel's limit of about 100 bytes.
    posix.chdir(state)
    if "spool" in options and options["spool"] in payload:
        fields.append(b"git_link=" + (link := git_link(folder)))
        if state_of(folder, link, payload) == b"w":
            message = header(fields) + shortened(payload, options.get("unused", b""))
            spool(event_id, message, MOST_SPOOLED_CALLS if options["spool"] else MOST_SPOOLED)

    deadline = time.monotonic() + (WAIT_SECONDS if "wait" in options else 0)
    connection, patience = connect(), ANSWER_SECONDS
    # With no service manager, `retrod stop` lasts until the next session.
    if connection is None and ("start" in options or not exists("stopped")):
        start_daemon_once()
        while connection is None and time.monotonic() < deadline and is_daemon_coming():
            time.sleep(0.02)
            connection = connect()
        # A daemon that has only just begun to listen is busy catching up.
        patience = max(patience, deadline - time.monotonic())
        if "notice" in options and not (connection or is_daemon_coming()):
            tell_once(options["notice"], folder, payload)
    if connection and "answer" in options:
        ask(connection, [header(fields), payload], patience, deadline)


def exists(path: str | bytes) -> bool:
    return posix.access(path, posix.F_OK)


def header(fields: list[bytes]) -> bytes:
    return b"\0".join([*fields, b"\0"])


def connect() -> "_socket.socket | None":
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(ANSWER_SECONDS)
    if connection.connect_ex("retrod.sock"):
        return None
    connection.settimeout(None)
    return connection


def ask(connection: _socket.socket, parts: list[bytes], patience: float, deadline: float) -> None:
    _signal.setitimer(_signal.ITIMER_REAL, patience)
    for part in parts:
        connection.sendall(part)
    connection.shutdown(_socket.SHUT_WR)
    answer = connection.recv(1 << 16)
    if answer == WORKING and (left := deadline - time.monotonic()) > 0:
        _signal.setitimer(_signal.ITIMER_REAL, left)
    answer = (answer + b"".join(iter(lambda: connection.recv(1 << 16), b""))).removeprefix(WORKING)
    _signal.setitimer(_signal.ITIMER_REAL, 0)
    # The newline comes last, so an answer that was cut short is never printed.
    if answer.startswith(b"{") and answer.endswith(b"}\n"):
        sys.stdout.buffer.write(answer)
        sys.stdout.flush()


def read_input(may_last: bool) -> bytes:
    """Read the payload. Only silence times out, so a machine too busy to run us loses nothing."""
    payload, opening, patience = _io.BytesIO(), b"", FIRST_BYTE_SECONDS
    while payload.tell() < LARGEST_PAYLOAD:
        if not select.select([0], [], [], patience)[0]:
            # The agent is never kept waiting for its own input. If it is only late, and the
            # event is one that must last, a detached copy of us is still there to take it.
            if not may_last or patience == LATE_INPUT_SECONDS or posix.fork():
                posix._exit(0)
            posix.setsid()
            for descriptor in (1, 2):
                posix.dup2(posix.open("/dev/null", posix.O_WRONLY), descriptor)
            posix.closerange(3, 1024)
            patience = LATE_INPUT_SECONDS
            continue
        payload.write(chunk := posix.read(0, 1 << 16))
        opening = opening or chunk.lstrip()[:1]
        if not chunk or opening not in b"{":
            break
        patience = max(patience, INPUT_SECONDS)
    return payload.getvalue()


def new_event_id() -> str:
    """Make an id that sorts in order of time."""
    return f"{time.time_ns() // 1000:x}-{posix.getpid():x}"


def git_link(folder: bytes) -> bytes:
    """A worktree's pointer to its repository: the worktree may be gone when the event is read."""
    while len(folder) > 1 and not exists(folder + b"/.git"):
        folder = folder.rpartition(b"/")[0]
    try:
        return posix.read(posix.open(folder + b"/.git", posix.O_NONBLOCK), 4096).split(b"\0")[0]
    except OSError:
        return b""


def state_of(folder: bytes, link: bytes, payload: bytes) -> bytes:
    """The first letter of the state of the session's project, from the registry's list."""
    try:
        with open("switches", "rb") as file:
            entries = file.read().split(b"\0")[:-1]
    except OSError:
        entries = []
    if not entries:
        return b"w"
    from posixpath import join, normpath, realpath

    cwd, states = value_of(payload, b"cwd"), []
    folder = folder and realpath(folder)
    for place in filter(None, (cwd, folder, link.removeprefix(b"gitdir:").strip())):
        path = normpath(join(folder, place)) + b"/"
        above = [each for each in entries if path.startswith(each[1:].rstrip(b"/") + b"/")]
        states.append(max(above, key=len, default=b"")[:1])
    # The place where the agent is now decides, if anything is known about it.
    return next(filter(None, states), b"w")


def with_plain_quotes(payload: bytes) -> bytes:
    """The same JSON, spelled so that every quote opens or closes a string."""
    return payload.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")


def value_of(payload: bytes, *keys: bytes) -> bytes:
    for key in keys:
        at = payload.find(quoted := b'"' + key + b'"')
        between, _, rest = payload[at : at + 4096].removeprefix(quoted).partition(b'"')
        if at >= 0 and between.strip() == b":":
            return rest.partition(b'"')[0].replace(b"\0", b"")
    return b""


def shortened(payload: bytes, unused_key: bytes) -> bytes:
    """The payload with its long strings cut, and those under the unused key emptied."""
    payload = with_plain_quotes(payload)
    if len(pieces := payload.split(b'"', MOST_PIECES)) > MOST_PIECES:
        return b""
    command = value_of(payload, b"command")
    if any(mark in command for mark in (b"|", b";", b"\\n")):  # Its exit status may be another's.
        unused_key = b""
    depth, is_unused = 0, False
    for at in range(1, len(pieces) - 1, 2):
        before, is_key = pieces[at - 1], pieces[at + 1].lstrip().startswith(b":")
        depth += sum(map(before.count, b"{[")) - sum(map(before.count, b"}]"))
        if is_key and depth == 1:
            is_unused = bool(unused_key) and pieces[at] == unused_key
        elif is_unused and not is_key:
            pieces[at] = b""
        elif len(pieces[at]) > 2 * KEPT_AT_EACH_END:
            pieces[at] = both_ends(pieces[at])
    return b'"'.join(pieces)


def both_ends(text: bytes) -> bytes:
    """Cut between words, so that no escape, character or secret is cut in two."""
    head, tail = text[:KEPT_AT_EACH_END], text[-KEPT_AT_EACH_END:]
    end = max(head.rfind(b" "), head.rfind(b"\\n"), 0)
    start = min((at for at in (tail.find(b" "), tail.find(b"\\n")) if at >= 0), default=len(tail))
    # What follows a mark that was cut out may be private, or a key.
    middle = text[end : len(text) - len(tail) + start].lower()
    if b"<private" in middle or b"-----begin" in middle:
        return head[:end] + b" <private>"
    return head[:end] + b"\\n...\\n" + tail[start:]


def spool(name: str, message: bytes, most_files: int) -> None:
    try:
        if len(posix.listdir("spool")) >= most_files:
            return
        descriptor = posix.open(f"spool/.{name}", posix.O_WRONLY | posix.O_CREAT, 0o600)
        with open(descriptor, "wb") as file:
            file.write(message[:LARGEST_SPOOLED])  # What is cut short is refused, in the log.
            file.flush()
            posix.fsync(file.fileno())
        posix.rename(f"spool/.{name}", f"spool/{name}")
        posix.fsync(posix.open("spool", posix.O_RDONLY))
    except OSError:
        # With a full disk the agent can still be given its lessons.
        if exists(f"spool/.{name}"):
            posix.unlink(f"spool/.{name}")


def tell_once(key: bytes, folder: bytes, payload: bytes) -> None:
    """Tell the person that retrod is off. A file holds the latest sessions that were told."""
    if state_of(folder, git_link(folder), payload) == b"u":
        return
    session = value_of(payload, b"session_id", b"sessionId")[:200]
    with open(posix.open("told", posix.O_RDWR | posix.O_CREAT, 0o600), "r+b") as file:
        if session not in (told := file.read().splitlines()):
            posix.write(1, b'{"%s": "%s"}\n' % (key, NOT_RUNNING))
            file.seek(0)
            file.writelines(each + b"\n" for each in [*told[-100:], session])
            file.truncate()


def is_daemon_coming() -> bool:
    """Whether a process holds one of the locks that a daemon takes before it listens."""
    import fcntl

    for name in ("starting", "daemon.lock"):
        try:
            with open(name, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            continue
        except BlockingIOError:
            # One that has not managed to listen in this long is not waited for again.
            return abs(time.time() - posix.stat(name).st_mtime) < WAIT_SECONDS
    return False


def start_daemon_once() -> None:
    """Start the daemon where `install` found no service manager, unless a hook just tried."""
    import fcntl

    try:
        with open("launch", "rb") as file:
            launch = file.read()
        age = abs(time.time() - posix.stat("starting").st_mtime) if exists("starting") else 0
        if age > START_AGAIN_AFTER_SECONDS and not is_daemon_coming():
            posix.unlink("starting")
        posix.closerange(3, 1024)  # The agent waits for whoever holds its pipes.
        starting = posix.open("starting", posix.O_CREAT | posix.O_EXCL, 0o600)
    except OSError:
        return
    # The daemon inherits the lock, so it is free again the moment that it dies.
    fcntl.flock(starting, fcntl.LOCK_EX)
    posix.set_inheritable(starting, True)
    spawn(launch + f"\0{UNATTENDED}=1".encode())
    posix.close(starting)


def spawn(launch: bytes) -> int:
    """Start a detached process, with the recorded environment and none of the session's."""
    errors, command, environment = launch.split(b"\0\0")
    arguments = command.split(b"\0")
    variables = dict(pair.partition(b"=")[::2] for pair in environment.split(b"\0"))
    # Not posix_spawn: a Python built for old systems, as conda's is, has no `setsid` there.
    if child := posix.fork():
        return child
    try:
        posix.setsid()
        posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)
        posix.dup2(posix.open(errors, posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600), 1)
        posix.dup2(1, 2)
        posix.execve(arguments[0], arguments, variables)
    finally:
        posix._exit(127)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        posix._exit(0)
