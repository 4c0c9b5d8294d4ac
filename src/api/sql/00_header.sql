\echo Use "CREATE EXTENSION mergetree" to load this file. \quit

GRANT USAGE ON SCHEMA mergetree TO PUBLIC;

