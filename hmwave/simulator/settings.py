from hmwave.simulator.execution_settings import ExecutionSettings

__all__ = ["ExecutionSettings"]
