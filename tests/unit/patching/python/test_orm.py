"""ORM classes. `«old|new»` marks an edit, `# !` a line that is handed over, and `# ?` a note."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.unit.patching.python.marked import check, check_marks

ORDER = 'class Order(Base):\n    __tablename__ = "orders"\n'
NAME, KEY = '«|"total", »', '«|, key="amount"»'
OPTIONS = 'sa_column_kwargs={"name": "total", "key": "amount"}'
DJANGO = "from django.db import models\nclass Order(models.Model):\n"
META = '\n    class Meta:\n        db_table = "orders"'
MIXIN = "class Priced:\n    amount = Column(Integer)"
ABSTRACT = (
    "class Priced(models.Model):\n    amount = models.IntegerField({})\n"
    "    class Meta:\n        abstract = True\n"
)

EDITS = {
    "column": ORDER + f"    amount = sa.Column({NAME}Integer, index=True{KEY})",
    "lines": ORDER + f"    amount = Column(\n        {NAME}Integer{KEY},\n    )",
    "no arguments": ORDER + '    amount: Mapped[int] = mapped_column(«|"total", key="amount"»)',
    "named": ORDER + f'    price = Column("«amount|total»", Integer{KEY})',
    "named by a constant": f'C = "amount"\n{ORDER}    price = Column(«C|"total"», Integer{KEY})',
    "named otherwise": ORDER + '    amount = Column("price", Integer)',
    "bare": (
        f"from sqlalchemy.orm import Mapped«|, mapped_column», Session\n{ORDER}"
        '    amount: Mapped[int]«| = mapped_column("total", key="amount")»'
    ),
    "bare, by module": (
        ORDER + '    amount: so.Mapped[int]«| = so.mapped_column("total", key="amount")»'
    ),
    "deferred": ORDER + f"    amount = deferred(Column({NAME}Text{KEY}))",
    "constraints": (
        f"{ORDER}    amount = Column({NAME}Integer{KEY})\n"
        '    __table_args__ = (Index("i", "amount"), CheckConstraint("«amount|total» > 0"))'
    ),
    "schema": f'{ORDER}    __table_args__ = {{"schema": "raw"}}\n    amount = Column({NAME}X{KEY})',
    "another schema": (
        ORDER + '    __table_args__ = (Index("i"), {"schema": "old"})\n    amount = Column(X)'
    ),
    "the schema of the metadata": (
        f'Base = declarative_base(metadata=MetaData(schema="old"))\n{ORDER}    amount = Column(X)'
    ),
    "one table for two classes": (
        f"{ORDER}    id = Column(X)\nclass Big(Order):\n    amount = Column({NAME}X{KEY})"
    ),
    "a mixin of its own": (
        f"class Priced:\n    amount = Column({NAME}X{KEY})\n"
        + ORDER.replace("Base", "Priced, Base")
    ),
    "flask's default": f"class Orders(db.Model):\n    amount = db.Column({NAME}X{KEY})",
    "flask's default for another": "class Order(db.Model):\n    amount = db.Column(X)",
    "core": (
        f't = Table("orders", m, Column("«amount|total»", X{KEY}))\n'
        'Table("b", m, Column("amount", ForeignKey("orders.amount")))\nselect(t.c.amount)'
    ),
    "sqlmodel": f"class Orders(SQLModel, table=True):\n    amount: int = Field(gt=0«|, {OPTIONS}»)",
    "sqlmodel with a default": (
        "from sqlmodel import SQLModel«|, Field»\nclass Orders(SQLModel, table=True):\n"
        f"    amount: int = «0|Field(default=0, {OPTIONS})»"
    ),
    "sqlmodel with no table": "class Orders(SQLModel):\n    amount: int",
    "django": DJANGO + '    amount = models.IntegerField(null=True«|, db_column="total"»)' + META,
    "django's db_column": DJANGO + '    a = models.TextField(db_column="«amount|total»")' + META,
    "django's abstract base": (
        ABSTRACT.format('«|db_column="total"»') + "class Order(Priced):\n    x = 1" + META
    ),
    "django's constraints name fields": (
        f'{DJANGO}    amount = models.TextField(«|db_column="total"»){META}\n'
        '        constraints = [models.CheckConstraint(condition=Q(low__lt=F("amount")), name="c")]'
    ),
    "a form": "import django\nclass Orders(forms.Form):\n    amount = forms.IntegerField()",
    "django's history": (
        "class Migration(migrations.Migration):\n"
        '    operations = [migrations.RunSQL("update orders set amount = 0")]'
    ),
    "alembic's history": 'down_revision = None\nop.add_column("orders", Column("amount"))',
}
HANDED_OVER = {
    "a computed name": (
        'class Sale(Base):\n    table = "orders"\n    @declared_attr\n'
        '    def __tablename__(cls):\n        return qualified("raw", cls.table)\n'
        "    amount = Column(Integer)  # !"
    ),
    "a name from an unknown base": "class Order(Base):\n    amount = Column(Integer)  # !",
    "a prefix": 'class S(Base):\n    __tablename__ = f"{P}orders"\n    amount = Column(X)  # !',
    "an unknown schema": (
        ORDER + '    __table_args__ = {"schema": env.SCHEMA}\n    amount = Column(X)  # !'
    ),
    "another's computed name": (
        "class Refund(Base):\n    @declared_attr\n    def __tablename__(cls):\n"
        "        return name(cls)\n    amount = Column(Integer)  # ?"
    ),
    "a factory": ORDER + "    amount = money_column()  # !",
    "unknown options": ORDER + "    amount = Column(X, **options)  # !",
    "both columns": ORDER + "    amount = Column(X)  # !\n    total = Column(X)",
    "attributes by column name": (
        f"{ORDER}    amount = Column(X)  # !\n    def as_dict(self):\n"
        "        return {c.name: getattr(self, c.name) for c in self.__table__.columns}"
    ),
    "a shared mixin": (
        f"{MIXIN}  # !\n{ORDER.replace('Base', 'Priced, Base')}"
        'class Refund(Priced, Base):\n    __tablename__ = "refunds"'
    ),
    "a shared abstract base": (
        ABSTRACT.replace("{})", ")  # !")
        + f"class Order(Priced):\n    x = 1{META}\nclass Refund(Priced):\n    x = 1"
    ),
    "a base with a table of its own": (
        "class Sale(db.Model):\n    amount = Column(X)  # !\n" + ORDER.replace("Base", "Sale")
    ),
    "a subquery's SQL": ORDER + '    paid = column_property(select(text("amount")))  # !',
    "peewee": "import peewee\nclass Orders(Model):\n    amount = IntegerField()  # !",
}


@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_edit(tmp_path, source):
    check(tmp_path, {"models.py": source})


@pytest.mark.parametrize("source", HANDED_OVER.values(), ids=HANDED_OVER)
def test_handed_over(tmp_path, source):
    check_marks(tmp_path, {"models.py": source})


def test_django_names_a_table_after_its_app_and_a_key_after_its_field(tmp_path):
    model = DJANGO + '    buyer = models.ForeignKey("Buyer", CASCADE{})'
    edited = model.format('«|, db_column="client_id"»')
    files = {
        "shop/models/order.py": edited,
        "store/models.py": edited,
        "store/apps.py": 'class Config(AppConfig):\n    label = "shop"',
        "blog/models.py": model.format(""),
    }
    check(tmp_path, files, table="public.shop_order", renames=["buyer_id:client_id"])


def test_django_s_own_id_is_handed_over(tmp_path):
    model = "class Order(models.Model):  # !\n    amount = models.TextField()"
    check_marks(tmp_path, {"shop/models.py": model}, table="shop_order", renames=["id:order_id"])


def test_a_base_in_another_module_is_read_but_not_edited(tmp_path):
    files = {
        "base.py": f'{MIXIN}\nclass Old(DeclarativeBase):\n    metadata = MetaData(schema="old")',
        "a.py": "from base import Priced\n" + ORDER.replace("(Base):", "(Priced, Base):  # !"),
        "b.py": "from base import Old as Base\n" + ORDER + "    amount = Column(X)",
    }
    check_marks(tmp_path, files)


def test_code_that_sees_the_column_s_own_name_is_handed_over(tmp_path):
    use = "from models import Order\n"
    files = {
        "models.py": ORDER + '    amount = Column("total", X, key="amount")',
        "plain.py": use + 's.query(Order).filter(Order.amount > 1).order_by("amount")',
        "text.py": use + 'q = s.query(Order)\nq.filter(text("amount > 1"))  # !',
        "f_string.py": use + 'low = f"amount > {n}"  # !\ns.query(Order).filter(text(low))',
        "bind.py": use + 's.query(Order).filter(text("id > :amount"))',
        "upsert.py": use + 'insert(Order).on_conflict_do_nothing(index_elements=["amount"])  # !',
        "frame.py": use + "q = select(Order)\npd.read_sql(q, con)  # !",
        "other_frame.py": use + 'pd.read_sql(select(Order.id, Order.amount.label("a")), con)',
    }
    check_marks(tmp_path, files)


def test_a_dropped_column_is_handed_over_at_its_line(tmp_path):
    model = ORDER + "    id = Column(X)\n    amount = Column(X)  # !"
    check_marks(tmp_path, {"models.py": model}, renames=[], drops=["amount"])


def test_a_swap_is_made_once(tmp_path):
    model = f'{ORDER}    a = Column(«|"b", »X«|, key="a"»)\n    b = Column(«|"a", »X«|, key="b"»)'
    check(tmp_path, {"models.py": model}, renames=["a:b", "b:a"])


def test_the_patched_class_runs_on_the_renamed_table(tmp_path):
    script = (
        "from sqlalchemy import *\n"
        "from sqlalchemy.orm import DeclarativeBase, Mapped«|, mapped_column», Session\n"
        f"class Base(DeclarativeBase): pass\n{ORDER}"
        "    id = Column(Integer, primary_key=True)\n"
        '    amount: Mapped[int]«| = mapped_column("total", key="amount")»\n'
        '    __table_args__ = (Index("i", "amount"),)\n'
        'session = Session(create_engine("sqlite:///shop.db"))\n'
        "session.add(Order(amount=7))\n"
        'print(session.query(Order).filter_by(amount=7).order_by("amount").one().amount)'
    )
    check(tmp_path, {"job.py": script})
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("create table orders (id integer primary key, total integer)")
    assert subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path, text=True) == "7\n"
