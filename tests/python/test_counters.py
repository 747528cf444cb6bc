import torch

from fusible.torch import _counters


def test_counters_step_together_after_all_that_reads_them(monkeypatch):
    batches, step_together = [], _counters.step_together

    def note_batches(graph):
        step_together(graph)
        calls = graph.find_nodes(op="call_function", target=torch.ops.aten._foreach_add_.Scalar)
        batches.extend(len(call.args[0]) for call in calls)

    monkeypatch.setattr(_counters, "step_together", note_batches)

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
    for _ in range(2):
        torch.testing.assert_close((compiled(x, *ours), ours), (step(x, *theirs), theirs))
    assert batches == [2]
