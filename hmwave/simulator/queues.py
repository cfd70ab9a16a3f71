from hmwave.simulator.cluster.queues import set_up_here

__all__ = ["set_up_here"]
