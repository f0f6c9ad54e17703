"""An `assert` as Python compiles it. In a test's own file, pytest would rewrite it."""


def forward(x):
    assert x.isfinite().all(), "not finite"
    return x.sin().cos()
