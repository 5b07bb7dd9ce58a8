import platform
import resource

import numpy as np
import pytest

from prefect_kscout.tasks.allocator import reusing_buffers


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the thresholds are glibc's")
def test_workers_reuse_buffers_during_a_job_only():
    from distributed import Client

    def page_faults():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(20):
            np.ones(3 * 2**17)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        before = client.submit(page_faults, pure=False).result()
        with reusing_buffers(client):
            assert client.submit(page_faults, pure=False).result() < before / 5
        client.submit(lambda: np.ones(2**14).sum()).result()  # a free lets the heap shrink
        assert client.submit(page_faults, pure=False).result() > before / 2
