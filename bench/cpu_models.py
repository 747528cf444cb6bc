"""Times the models of `examples/generate.py` and a ResNet on one CPU thread: Fusible against default Inductor.

    python cpu_models.py [--only NAME ...] [--rounds N]

The weights are random. The contenders take turns and are charged the process's CPU time, so a busy machine will do.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import transformers
from torch import Tensor

Case = tuple[Callable[[Tensor], Tensor], list[Tensor]]


def growing_texts(*lengths: int) -> list[Tensor]:
    texts = [torch.randint(1000, (1, length)) for length in lengths]
    for text in texts:
        torch._dynamo.maybe_mark_dynamic(text, 1)
    return texts


def gpt2() -> Case:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    return lambda ids: model(ids, use_cache=False).logits, growing_texts(8, 16, 25)


def t5() -> Case:
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(decoder_start_token_id=0)).eval()
    source = torch.randint(1000, (1, 11))
    return lambda ids: model(source, decoder_input_ids=ids, use_cache=False).logits, growing_texts(3, 5, 7)


def resnet18() -> Case:
    import torchvision

    return torchvision.models.resnet18().eval(), [torch.randn(1, 3, 224, 224)]


CASES = {"gpt2": gpt2, "t5": t5, "resnet18": resnet18}


def speed_ups(case: Case, rounds: int) -> list[float]:
    function, inputs = case
    contenders = {backend: torch.compile(function, backend=backend) for backend in ("inductor", "fusible")}

    def seconds(backend: str) -> float:
        began = time.process_time()
        for each in inputs:
            contenders[backend](each)
        return time.process_time() - began

    orders = [sorted(contenders, reverse=turn % 2 == 0) for turn in range(1 + rounds)]
    _compiling, *times = ({backend: seconds(backend) for backend in order} for order in orders)
    return [it["inductor"] / it["fusible"] for it in times]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    parser.add_argument("--rounds", type=int, default=150)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.only:
        low, median, high = statistics.quantiles(speed_ups(CASES[name](), arguments.rounds))
        print(f"{name:10} {median:.3f}x, with quartiles of {low:.3f} and {high:.3f}", flush=True)


if __name__ == "__main__":
    main()
