"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _many(name: str, purpose: str) -> Any:
    return Option(name, metavar="COLUMN", help=f"{purpose} Repeat it for several.")


ModelFolder = Annotated[Path, Argument(metavar="DIR", help="The folder that fit wrote.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="Data of the kind that the model was fitted on.")]
Sources = Annotated[list[Path], Option("--source", help="Labelled data. Repeat it for several domains.")]
Metric = Annotated[str, Option(metavar="accuracy|balanced", help="What to choose, decide and estimate for.")]
Backbone = Annotated[str, Option(metavar="NAME", help="A timm or Hugging Face name, a folder, or small-cnn.")]
Finetune = Annotated[bool | None, Option("--finetune", help="Train the pretrained backbone too.")]
Steps = Annotated[int | None, Option(min=1, metavar="N", help="Training steps. By default, from the source's size.")]
BatchSize = Annotated[int | None, Option(min=1, metavar="N", help="Rows per domain in each step.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Device = Annotated[str, Option(metavar="D", help="cpu, cuda, cuda:1 or mps. By default, the fastest present.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier run in DIR, once this one has succeeded.")]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")]
RecipeName = Annotated[
    str | None,
    Option("--recipe", metavar="NAME", help="A paper's recipe: alda-digits, cdan-digits, alda-office or cdan-office."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A training setting, such as rate=3e-4.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Label = Annotated[str | None, Option(metavar="COLUMN", help="A table's label column.")]
IdColumn = Annotated[
    str | None, Option("--id", "--id-column", metavar="COLUMN", help="The column that names the rows.")
]
Ignore = Annotated[list[str] | None, _many("--ignore", "A column to leave out.")]
TextColumns = Annotated[list[str] | None, _many("--text", "A column of free text.")]
Categorical = Annotated[list[str] | None, _many("--categorical", "A column of categories, even if they are numbers.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text files, if not UTF-8, UTF-16 or Windows-1252.")
]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark, where a table leaves it open.")]
DateOrder = Annotated[str | None, Option(metavar="day|month", help="Which comes first in 01/02/2024.")]
Sheet = Annotated[list[str] | None, Option(metavar="NAME", help="A workbook's sheet. Repeat it for several books.")]

Task = Annotated[str | None, Option(metavar="classification|regression", help="By default, told from the labels.")]
Domain = Annotated[str | None, Option(metavar="COLUMN", help="The column that says which domain a row is from.")]
TargetDomain = Annotated[str | None, Option(metavar="VALUE", help="The domain that is the target.")]
Window = Annotated[int | None, Option(min=2, metavar="N", help="Cut a table of samples into signals of this length.")]
Stride = Annotated[int | None, Option(min=1, metavar="N", help="Samples between windows' starts. By default, N.")]
ClassNames = Annotated[str | None, Option(metavar="FILE|off", help="The classes in words. By default, the labels.")]
