import torch
from torch._inductor.utils import run_and_get_code


def test_counters_step_together_after_all_that_reads_them():
    def step(x, first, second, returned, other):
        y = x.index_select(0, first.view(1)) + second
        first += 1
        second += 1
        returned += 1
        other += 2
        return y, returned * 2

    x = torch.arange(10.0)
    ours, theirs = ([torch.tensor(start) for start in range(4)] for _ in range(2))
    compiled = torch.compile(step, backend="fusible")
    result, (code,) = run_and_get_code(compiled, x, *ours)
    assert "_foreach_add" in code
    torch.testing.assert_close((result, ours), (step(x, *theirs), theirs))
    torch.testing.assert_close((compiled(x, *ours), ours), (step(x, *theirs), theirs))
