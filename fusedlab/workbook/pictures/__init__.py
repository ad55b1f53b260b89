"""Pictures drawn from a kernel's own run. Each function returns a `Picture`, which a notebook displays."""

from fusedlab.workbook.pictures._banks import banks
from fusedlab.workbook.pictures._cost import cost
from fusedlab.workbook.pictures._fragment import fragment
from fusedlab.workbook.pictures._inputs import inputs_of
from fusedlab.workbook.pictures._ladder import ladder
from fusedlab.workbook.pictures._lanes import lanes
from fusedlab.workbook.pictures._mistakes import mistakes
from fusedlab.workbook.pictures._plot import plot
from fusedlab.workbook.pictures._reduction import reduction
from fusedlab.workbook.pictures._roofline import roofline
from fusedlab.workbook.pictures._sectors import sectors
from fusedlab.workbook.pictures.drawing.picture import Picture
from fusedlab.workbook.pictures.reading.runs import traced

__all__ = [
    "Picture",
    "banks",
    "cost",
    "fragment",
    "inputs_of",
    "ladder",
    "lanes",
    "mistakes",
    "plot",
    "reduction",
    "roofline",
    "sectors",
    "traced",
]
