"""Models with planted obstacles of every kind: in helpers, loops and operators, and behind branches and breaks."""

from benchmarks.explain.lab import Planted

BOTH = {"batch": 4, "seq": 12}

MODELS = (
    Planted(
        "mlp",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.up, self.down = nn.Linear(32, 64), nn.Linear(64, 32)
            def forward(self, x):
                rows = x.shape[0]
                if rows == 1:  # planted
                    x = x.clone()
                    print("one row")  # planted
                if rows > 256:  # planted
                    if rows % 64 == 0:  # planted
                        x = x.contiguous()
                scale = sum(1 for _ in range(rows))  # planted
                return self.down(F.gelu(self.up(x))) / scale
        def inputs(batch): return (torch.randn(batch, 32),)
        """,
    ),
    Planted(
        "decoder",
        """
        def causal(length):
            if length > 1:  # planted
                return torch.ones(length, length, dtype=torch.bool).tril()
            return None
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.qkv = nn.Linear(32, 96)
            def forward(self, x):
                q, k, v = self.qkv(x).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
                return F.scaled_dot_product_attention(q, k, v, causal(x.shape[1])).transpose(1, 2).flatten(2)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.embed, self.blocks = nn.Embedding(50, 32), nn.ModuleList([Block(), Block()])
            def forward(self, tokens):
                if tokens.shape[1] > 128:  # planted
                    raise ValueError("too long")
                x = self.embed(tokens)
                for block in self.blocks:
                    x = x + block(x)
                log.warning("decoded")  # planted
                return x[:, -1] if tokens.shape[0] < tokens.shape[1] else x[:, 0]  # planted
        def inputs(batch, seq): return (torch.randint(50, (batch, seq)),)
        """,
        BOTH,
    ),
    Planted(
        "router",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.gate, self.expert = nn.Linear(16, 1), nn.Linear(16, 16)
            def forward(self, x):
                capacity = math.ceil(x.shape[0] / 2)
                if capacity < 3:  # planted
                    x = x * 1
                score = self.gate(x)[:, 0]
                (rows,) = torch.nonzero(score > 0, as_tuple=True)  # planted
                out = torch.zeros_like(x).index_add_(0, rows, self.expert(x[rows]))
                if out.shape[0] >= 100:  # planted
                    out = out / 2
                if score.mean() > 5:  # planted
                    out = -out
                return out
        def inputs(batch): return (torch.randn(batch, 16),)
        """,
    ),
    Planted(
        "cnn",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.head = nn.Conv1d(3, 8, 3, padding=1), nn.Linear(8, 4)
            def forward(self, x):
                pad = x.shape[2] % 4
                if pad:  # planted
                    x = F.pad(x, (0, 4 - pad))
                x = self.conv(x).relu().mean(2)
                pieces = [self.head(row) for row in x.unbind(0)]  # planted
                peak = x.max().item()  # planted
                return torch.stack(pieces) / peak
        def inputs(batch, seq): return (torch.randn(batch, 3, seq),)
        """,
        BOTH,
    ),
    Planted(
        "recurrent",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell = nn.Linear(16, 8)
            def forward(self, x):
                batch, steps, _ = x.shape
                state = x.new_zeros(batch, 8)
                for step in range(steps):  # planted
                    state = self.cell(torch.cat([x[:, step], state], 1)).tanh()
                while batch > 1000:  # planted
                    batch = batch // 2
                return state if 2 < batch < 6 else state + 0  # planted
        def inputs(batch, seq): return (torch.randn(batch, seq, 8),)
        """,
        {"batch": 4, "seq": 3},
    ),
    Planted(
        "ranker",
        """
        SCALES = {size: 1 / size for size in range(1, 400)}
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.bag, self.norm = nn.Embedding(100, 16), nn.LayerNorm(16)
            def pool(self, x, mask):
                if mask.shape[1] != x.shape[1] or x.shape[1] == 1:  # planted
                    return x[:, 0]
                return (x * mask[..., None]).sum(1)
            def forward(self, ids, mask):
                count = ids.shape[0]
                x = self.norm(self.pool(self.bag(ids), mask))
                print("pooled")  # planted
                if count >= 32:  # planted
                    x = x.float()
                lengths = mask.sum(1).tolist()  # planted
                return x * len(lengths) * SCALES[ids.shape[1]]  # planted
        def inputs(batch, seq): return {"ids": torch.randint(100, (batch, seq)), "mask": torch.ones(batch, seq).long()}
        """,
        BOTH,
    ),
    Planted(
        "biased-attention",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.qkv, self.bias = nn.Linear(32, 96), nn.Parameter(torch.randn(1, 4, 10, 10))
            def forward(self, x):
                q, k, v = self.qkv(x).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
                bias = self.bias.detach()
                mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=bias)  # planted
                many = x.shape[0] * 10 > 2048
                if many:  # planted
                    mixed = mixed + 0
                return mixed.transpose(1, 2).flatten(2)
        def inputs(batch): return (torch.randn(batch, 10, 32),)
        """,
    ),
    Planted(
        "cached-step",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.mix = nn.Linear(16, 16)
            def forward(self, x, cache, mask):
                past = cache.shape[1]
                if past >= 64:  # planted
                    cache = cache[:, -63:]
                    mask = mask[:, -64:]
                keys = torch.cat([cache, x], 1)
                if mask.shape[1] > 20:  # planted
                    warnings.warn("a long context")  # planted
                chunks = keys.split(4, dim=1)  # planted
                return sum(self.mix(chunk).sum(1) for chunk in chunks)
        def inputs(batch, past):
            return torch.randn(batch, 1, 16), torch.randn(batch, past, 16), torch.ones(batch, past + 1)
        """,
        {"batch": 2, "past": 9},
    ),
    Planted(
        "training",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 5))
            def forward(self, x, labels):
                if self.training and x.shape[0] > 1:  # planted
                    x = x - x.mean(0)
                loss = F.cross_entropy(self.body(x), labels)
                if torch.isnan(loss):  # planted
                    log.error("the loss is NaN")
                return loss * (2 if len(labels) <= 4 else 1)  # planted
        def inputs(batch): return torch.randn(batch, 16), torch.randint(5, (batch,))
        """,
        keys={"phase": "training"},
    ),
)
