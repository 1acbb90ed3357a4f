"""The job that does each kind of run."""

from bench.jobs.forgetting import ForgettingJob
from bench.jobs.job import Job
from bench.jobs.ranking import RankingJob
from bench.jobs.retraining import RetrainingJob
from bench.jobs.truth import TruthJob
from bench.runs.spec import Kind

JOBS: dict[Kind, type[Job]] = {"rank": RankingJob, "forget": ForgettingJob, "truth": TruthJob, "retrain": RetrainingJob}
