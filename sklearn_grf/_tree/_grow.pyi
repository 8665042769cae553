from .._presort import Presorted
from .._task import Task
from .._typing import Array
from ._layout import RowLists, Trees

def grow(table: Array, lists: RowLists, features: Presorted, task: Task) -> Trees: ...
