"""What a run of a set duration adds to a latency result. docs/method.md defines each figure."""

from pydantic import BaseModel, Field


class Window(BaseModel):
    """The runs that ended within a span of time, counted from the start of the measured runs."""

    start_s: float
    end_s: float
    runs: int
    p50_ms: float | None = Field(description="Null without a run.")
    p95_ms: float | None
    temperature_c: float | None = Field(None, description="The mean of the hottest sensor.")
    frequency_mhz: float | None = Field(None, description="The mean of the job's fastest CPU.")


class Sustained(BaseModel):
    elapsed_s: float = Field(description="At least `duration_s`, since the last run is not cut short.")
    runs: int = Field(description="All measured runs. Past the limit of samples, `iterations` is fewer.")
    window_s: float = Field(description="The length of `first` and of `last`.")
    first: Window
    last: Window
    slowdown_pct: float | None = Field(description="How much the median of `last` is above that of `first`.")
    timeline: list[Window] = Field(description="The whole time, in equal parts.")
