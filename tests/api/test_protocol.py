import asyncio
import socket

import pytest

from imputo.api.protocol import _Pairing


async def received_after(act):
    """Gives what the other end of a real connection has got before the loop's next round, and after it."""
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_connection(asyncio.Protocol, sock=ours)

    def received():
        try:
            return theirs.recv(100)
        except BlockingIOError:
            return b""

    with theirs:
        act(_Pairing(transport, loop))
        at_once = received()
        await asyncio.sleep(0)
        later = received()
        transport.close()
    return at_once, later


@pytest.mark.parametrize(
    ("writes", "closes", "expected"),
    [
        ([b"head", b"body"], False, (b"headbody", b"")),
        ([b"continue"], False, (b"", b"continue")),
        ([b"a", b"b", b"c"], False, (b"ab", b"c")),
        ([b"head", b""], False, (b"head", b"")),
        ([b"refusal"], True, (b"refusal", b"")),
    ],
)
def test_writes_go_out_in_pairs_and_none_is_kept(writes, closes, expected):
    def act(transport):
        for data in writes:
            transport.write(data)
        if closes:
            transport.close()

    assert asyncio.run(received_after(act)) == expected
