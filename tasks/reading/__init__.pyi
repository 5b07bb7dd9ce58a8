from .files import Source as Source
from .loading import load_table as load_table
from .options import TableOptions as TableOptions
from .plan import TablePlan as TablePlan
from .plan import plan_for as plan_for
from .plan import plan_table as plan_table
from .source import open_source as open_source
from .table import Table as Table
