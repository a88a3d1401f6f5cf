"""What one client may ask of the daemon. docs/limits.md states these."""

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_JSON_DEPTH = 128
MAX_INPUT_CHARACTERS = 1_048_576
MAX_PARAM_ENTRIES = 10_000  # of an array or object that a method reads
MAX_PAGE_SIZE = 1000
MAX_FILTER_VALUES = 100

MAX_CONNECTIONS = 512
MAX_REQUEST_HEAD_BYTES = 16 * 2**10
HANDSHAKE_SECONDS = 10

MAX_REQUESTS_IN_FLIGHT = 128
# A client at that cap is slowed. It is refused only once no request has finished for this long.
IN_FLIGHT_WAIT_SECONDS = 10

# Of the requests in flight, how many may be building a reply that can be large.
MAX_LARGE_REPLIES = 2
MAX_RESOURCE_READS = 8  # counted apart, so that a slow MCP server holds up no read of history
MAX_UNSENT_REPLY_BYTES = 16 * 2**20
MAX_OUTBOX_BYTES = 64 * 2**20
STALL_SECONDS = 30
REPLAY_BYTES_PER_THREAD = 8 * 2**20
REPLAY_BYTES = 64 * 2**20  # for all threads together
