CREATE FUNCTION mergetree.handler(internal) RETURNS table_am_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'mt_handler';
COMMENT ON FUNCTION mergetree.handler(internal) IS 'Handler of the mergetree access method';

CREATE ACCESS METHOD mergetree TYPE TABLE HANDLER mergetree.handler;
COMMENT ON ACCESS METHOD mergetree IS 'Column store of sorted parts that merge in the background';

