"""Finding text within threads: every hit in one for a client, and matching lines for a person."""

import attrs

from treadle.app_server import snapshots
from treadle.app_server.methods.registry import Call, method, page_size
from treadle.rpc.limits import MAX_FILTER_VALUES
from treadle.store import catalog, listing, occurrences, schema
from treadle.store.catalog import ThreadRow
from treadle.store.paging import Page, Window, with_data
from treadle_core.values.errors import Refusal
from treadle_core.values.ids import ThreadId

DEFAULT_OCCURRENCES = 50
LINES_PER_THREAD = 5


@attrs.frozen(kw_only=True)
class OccurrencesParams:
    thread_id: ThreadId
    search_term: str
    cursor: str | None = None
    limit: int | None = None


@method("thread/searchOccurrences", experimental=True)
async def search_occurrences(call: Call, params: OccurrencesParams) -> object:
    if not (term := params.search_term.strip()):
        raise Refusal("Invalid request: `searchTerm` must not be empty")
    limit = page_size(params.limit, DEFAULT_OCCURRENCES)
    loaded = call.daemon.manager.peek(params.thread_id)
    if loaded and loaded.info.ephemeral:
        raise Refusal("an ephemeral thread keeps no history to search")

    def find(db: schema.Connection) -> Page[occurrences.Occurrence]:
        if not loaded:
            catalog.get(db, params.thread_id)  # for its refusal of an unknown thread
        return occurrences.page(db, params.thread_id, term, params.cursor, limit)

    page = await call.daemon.database.read(find, is_scan=True)
    return {"data": page.data, "nextCursor": page.next_cursor}


@attrs.frozen(kw_only=True)
class WordsParams:
    words: tuple[str, ...]
    limit: int
    archived: bool = False
    cursor: str | None = None


@method("treadle/search")
async def search_words(call: Call, params: WordsParams) -> object:
    """The threads that hold all the words, the latest first."""
    words = [word for word in map(str.strip, params.words) if word]
    if not 0 < len(words) <= MAX_FILTER_VALUES:
        raise Refusal(f"give 1 to {MAX_FILTER_VALUES} words to search for")
    wanted = listing.Filter(anywhere=words, archived=params.archived)
    window = Window(cursor=params.cursor, limit=page_size(params.limit, 1), descending=True)

    def find(db: schema.Connection) -> Page[tuple[ThreadRow, list[occurrences.Line]]]:
        page = listing.threads(db, wanted, window, by_update=True)
        lines = (occurrences.lines(db, row.info.id, words, LINES_PER_THREAD) for row in page.data)
        return with_data(page, list(zip(page.data, lines, strict=True)))

    page = await call.daemon.database.read(find, is_scan=True)
    threads = [
        snapshots.thread_object(call.daemon, row) | {"matches": lines} for row, lines in page.data
    ]
    return {"threads": threads, "nextCursor": page.next_cursor}
