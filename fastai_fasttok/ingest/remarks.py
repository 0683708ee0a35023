"""What the readers have to tell the user, gathered so that each thing is said once."""

from dataclasses import dataclass, field

from fastai_fasttok.errors import warn
from fastai_fasttok.ingest.readers.common import Block


@dataclass
class Remarks:
    notices: list[str] = field(default_factory=list)
    skipped_rows: int = 0
    first_skipped: str = ""

    def add(self, block: Block) -> None:
        self.merge(Remarks(list(block.notices), len(block.skipped), *block.skipped[:1]))

    def merge(self, later: "Remarks") -> None:
        self.notices += later.notices
        self.skipped_rows += later.skipped_rows
        self.first_skipped = self.first_skipped or later.first_skipped

    def tell(self) -> None:
        for notice in dict.fromkeys(self.notices):
            warn(notice)
        if self.skipped_rows:
            warn(f"Skipped {self.skipped_rows:,} bad row(s). The first is {self.first_skipped}.")
