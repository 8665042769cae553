from .._data import SortedFeatures
from .._task import Task
from .._typing import Array
from ._layout import RowLists, Trees

def grow(table: Array, lists: RowLists, features: SortedFeatures, task: Task) -> Trees: ...
