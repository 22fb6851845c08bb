"""One rank of test_torch.py's two. Every step is a collective, so uneven ranks would hang or fail."""

import json
import sys
from datetime import timedelta

import torch
from torch import distributed
from torch.utils.data import DataLoader

from signreel.training import ClipDataset, ClipStream, FrameBudgetSampler, collate

if __name__ == "__main__":
    folder, rendezvous, rank = sys.argv[1:]
    distributed.init_process_group("gloo", f"file://{rendezvous}", timedelta(seconds=120), 2, int(rank))
    dataset = ClipDataset(folder)
    seen = {}
    sampler = FrameBudgetSampler(dataset.lengths, 20)
    stream = ClipStream(folder, max_frames=20)
    options = {"num_workers": 2, "persistent_workers": True}
    for name, order, loader in (
        ("map", sampler, DataLoader(dataset, batch_sampler=sampler, collate_fn=collate, **options)),
        ("stream", stream, DataLoader(stream, batch_size=None, **options)),
    ):
        for epoch in range(2):
            order.set_epoch(epoch)
            for batch in loader:
                distributed.all_reduce(torch.ones(1))
                seen.setdefault(f"{name} {epoch}", []).extend(batch["id"])
    print(json.dumps(seen))
    distributed.destroy_process_group()
