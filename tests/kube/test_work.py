import asyncio

from ferrule.kube.api import ApiError
from ferrule.kube.work import WorkQueue, first_of


def test_work_is_coalesced_and_a_failure_is_tried_again_without_stopping_the_rest():
    faults = {"refused": ApiError("no", 403), "odd": KeyError("spec")}
    attempts = []

    async def scenario():
        done = asyncio.Queue()

        async def do(key):
            attempts.append(key)
            if fault := faults.pop(key, None):
                raise fault
            done.put_nowait(key)

        async def three_are_done():
            for _ in range(3):
                await done.get()

        queue = WorkQueue("work", do)
        queue.add("refused", "odd", "fine", "fine")
        await asyncio.wait_for(first_of(queue.run(workers=1), three_are_done()), 60)

    asyncio.run(scenario())
    assert sorted(attempts) == ["fine", "odd", "odd", "refused", "refused"]
