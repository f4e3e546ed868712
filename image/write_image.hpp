// The helper process behind criu_bridge::ImageWriter.
#pragma once

namespace image {

// Starts with every signal blocked, and keeps them so: only SIGKILL ends it early. Returns the exit status.
int write_image();

}  // namespace image
