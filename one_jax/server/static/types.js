// What the server replies. This module has no code.

/** @typedef {[number, number]} Point */
/** @typedef {[number, number, number, number]} Box */
/** @typedef {Record<string, string | undefined>} Options */

/**
 * @typedef {object} Photo
 * @property {number} id
 * @property {string} path
 * @property {string | null} label
 * @property {boolean} predicted The label is an accepted prediction.
 * @property {boolean} cleared A person took its label away, or said that no class fits.
 * @property {Point} size
 * @property {number} bytes
 * @property {string} date
 * @property {boolean} offline
 * @property {boolean} folder_offline
 * @property {string} version
 * @property {number | null} time Of a video's cover.
 * @property {number | null} seconds
 * @property {number | null} pages
 * @property {string[]} [classes]
 * @property {number | null} [confidence]
 * @property {boolean | null} [unknown]
 */

/** @typedef {{ids: number[], months: {month: string, images: number}[]}} Listing */
/** @typedef {{box: Box, score: number}} Spot */
/** @typedef {{id: number, path: string, size: Point, time: number | null, page: number | null}} Placed */

/**
 * @typedef {Placed & {verified: boolean, outline: Point[] | null, query_outline: Point[] | null,
 *   until: number | null, frame_time: number | null}} Match
 * @typedef {{found: boolean, verdict: string | null, matches: Match[]}} SearchResult
 * @typedef {Placed & {score: number, likely: boolean, changed: boolean, boxes: Spot[]}} Sighting
 * @typedef {{searched: number, unsearched: number, more: boolean, matches: Sighting[]}} Located
 * @typedef {{id: number, score: number, unusual: boolean | null, boxes: Spot[], heat: number[][]}} Inspection
 * @typedef {{number: number, time: string, summary: string, undone: boolean}} Step
 */

/**
 * @typedef {object} Copies
 * @property {string[]} paths
 * @property {(number | null)[]} ids
 * @property {Point[]} sizes
 * @property {number[]} bytes
 * @property {string[]} kinds
 * @property {string} kind
 * @property {string} reason
 * @property {string[]} spares
 * @property {string[][]} has
 * @property {string[][]} lacks
 */

/**
 * @typedef {object} Update
 * @property {boolean} running
 * @property {string} [action]
 * @property {number} [done]
 * @property {number} [total]
 * @property {Record<string, number>} [result]
 * @property {number} [newly_skipped]
 * @property {string} [error]
 * @property {number} [would_drop]
 */

/**
 * @typedef {object} State
 * @property {number} images
 * @property {string} layout
 * @property {string} history
 * @property {string[]} offline
 * @property {boolean} text
 * @property {boolean} patches
 * @property {string | null} [updated]
 * @property {Record<string, number>} [left_out]
 * @property {Update} update
 * @property {boolean} watching
 * @property {string} working_folder
 */

export {};
