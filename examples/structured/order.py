"""The record that the extraction example fills."""

from pydantic import BaseModel, Field


class Order(BaseModel):
    customer: str
    item: str = Field(description="a singular noun")
    quantity: int
    city: str | None = Field(None, description="where to deliver, if it is said")
