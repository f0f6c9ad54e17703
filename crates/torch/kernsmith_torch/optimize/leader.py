"""Which of a program's processes is watched, or tries changes. The others run along."""

import os
import time
from pathlib import Path
from typing import NoReturn

import torch
from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from .. import structure, turns
from ..calls import Call, digest
from ..changes import loss, static_cache
from ..settings import Settings

_WRAPPERS = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)


class Leader:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings, Path(settings.run_folder)
        self._pid: int | None = None
        self._has_asked = False
        self.name = ""
        self._modules: WeakIdKeyDictionary = WeakIdKeyDictionary()

    def leads(self, device: torch.device | None = None) -> bool:
        """With a device, asks to lead if nobody does, and waits for a turn on it.

        One process is surveyed. In the trials each GPU has a leader, since compiled code serves only its own.
        """
        if not self._has_asked and device is not None:
            self._has_asked = True
            self.name = str(device.index or 0) if self.settings.task == "try" else "0"
            try:
                (self.folder / f"leader-{self.name}").touch(exist_ok=False)
            except FileExistsError:
                return False
            self._pid = os.getpid()
            turns.open_locks(self.settings.lock_prefix, device, self.folder)
            turns.take()
        return self._pid == os.getpid()

    def is_target(self, module: Module) -> bool:
        """Data transforms are modules too, but have no weights. Wrappers for ranks stay outside the regions."""
        if module not in self._modules:
            has_weights = next(module.parameters(), None) is not None and not isinstance(module, _WRAPPERS)
            self._modules[module] = {} if has_weights or isinstance(module, loss.CrossEntropy) else None
        return self._modules[module] is not None

    def identify(
        self, module: Module, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[str, Call, int | None]:
        """The group of calls that this one belongs to, the call, and its cache's length if it decodes."""
        length = None if args else static_cache.decoded_length(kwargs)
        call = Call(module, args, static_cache.without_cache(kwargs) if length else kwargs)
        groups = self._modules[module]
        if call.form not in groups:
            parts = (structure.layout(module), structure.state(module), digest(call.form), bool(length))
            groups[call.form] = digest(parts)
        return groups[call.form], call, length

    def finish(self) -> None:
        """Stops the program if every leader has finished. Until then this one runs on, as the others wait for it."""
        (self.folder / f"finished-{self.name}").touch()
        if len(list(self.folder.glob("finished-*"))) == len(list(self.folder.glob("leader-*"))):
            self.stop()

    def stop(self) -> NoReturn:
        """Asks the command to end the program here, between two steps, once it is writing nothing."""
        (self.folder / "stop").touch()
        time.sleep(60)
        os._exit(0)
