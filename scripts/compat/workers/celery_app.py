"""A Celery application. Its broker and result backend come from Celery's own variables."""

from celery import Celery

from workers import jobs

app = Celery("compat")
add = app.task(jobs.add, name="add")
total = app.task(jobs.total, name="total")
refuse = app.task(jobs.refuse, name="refuse")
