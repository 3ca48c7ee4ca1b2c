"""The `detector_node` executable."""

import gc
import os
import signal
import sys

from uav_detector.core.errors import UavDetectorError
from uav_detector.core.runtime import check_libraries


def main() -> int:
    # Startup has no state to save, and makes library calls that cannot be interrupted.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    try:
        check_libraries()
        import rclpy
        from rclpy.lifecycle import TransitionCallbackReturn
        from rclpy.signals import SignalHandlerOptions

        from uav_detector.ros.executor import spin_until_signal
        from uav_detector.ros.node import DetectorNode

        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = DetectorNode()
    except ImportError as error:
        print(f"error: {error}: is ROS 2 sourced, with vision_msgs installed?", file=sys.stderr)
        return 1
    except (UavDetectorError, RuntimeError) as error:  # rclpy's errors are RuntimeErrors
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    gc.freeze()  # a full collection would scan every imported module, and stall a frame
    if node.settings.node.autostart:
        if node.trigger_configure() != TransitionCallbackReturn.SUCCESS:
            return 1
        node.trigger_activate()

    idle = spin_until_signal(node)
    node.on_shutdown(None)
    if node.is_busy or not idle:
        os._exit(0)  # interpreter shutdown can crash while an inference runs
    node.destroy_node()
    rclpy.shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
